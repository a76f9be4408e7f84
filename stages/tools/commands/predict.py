"""`tobvg predict IMAGE... PHRASE...` and `tobvg predict --table FILE`."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from stages.common.errors import UsageError
from stages.runtime.memory import advising_on_memory
from stages.tools.model_options import MEMORY_ADVICE, add_model_options, load_model

HELP = "find the box for each phrase in each picture, or for a table of pictures and phrases"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s (IMAGE... PHRASE... | --table FILE) [options]"
    image = parser.add_argument(
        "image", metavar="IMAGE", help="pictures, or folders or zips of them"
    )
    rest = parser.add_argument(
        "rest", metavar="PHRASE", nargs="+", help="what to find, each in quotes"
    )
    # Optional this way, because with nargs "?" and "*" argparse rejects `IMAGE --json PHRASE`.
    image.required = rest.required = False
    parser.add_argument(
        "--phrase", action="append", help="a phrase that looks like a file name; may be repeated"
    )
    add_model_options(parser)
    parser.add_argument(
        "--table", metavar="FILE", type=Path, help="CSV, Excel or JSON with image and text columns"
    )
    parser.add_argument(
        "--images",
        metavar="DIR",
        type=Path,
        help="the folder or zip of a table's pictures (default: the table's folder)",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    parser.add_argument(
        "--jsonl",
        metavar="FILE",
        type=Path,
        help="write each answer here as it comes, skip bad pictures, and continue on a rerun",
    )
    parser.add_argument(
        "--out",
        metavar="PNG",
        type=Path,
        help="draw the boxes in this file, or in this new folder for several pictures",
    )
    parser.add_argument(
        "--coco", metavar="JSON", type=Path, help="write the matches as COCO pre-labels"
    )
    parser.add_argument(
        "--label-studio", metavar="JSON", type=Path, help="write the matches as Label Studio tasks"
    )
    parser.add_argument(
        "--explain", action="store_true", help="add attention and merged-token maps to --out"
    )
    parser.add_argument(
        "--tiles", action="store_true", help="look for class names tile by tile, in large pictures"
    )
    parser.add_argument(
        "--tile-size",
        metavar="PX",
        type=int,
        help="the side of those tiles (default: that of the training pictures)",
    )


def run(arguments: Namespace) -> None:
    if arguments.table and (arguments.image or arguments.phrase):
        raise UsageError("give either IMAGE and PHRASE, or --table, not both")
    if not arguments.table and not (arguments.image and (arguments.rest or arguments.phrase)):
        raise UsageError("give a picture and at least one phrase, or --table FILE")
    if arguments.images and not arguments.table:
        raise UsageError("--images is the folder of a table's pictures, so it needs --table")
    if arguments.explain and not arguments.out:
        raise UsageError("--explain draws maps, so it needs --out")
    if arguments.tile_size is not None and not (arguments.tiles and arguments.tile_size > 0):
        raise UsageError("--tile-size is a number of pixels, and needs --tiles")
    if arguments.explain and arguments.tiles:
        raise UsageError("--explain draws one pass over the picture, so it cannot take --tiles")
    other_outputs = (arguments.json, arguments.out, arguments.coco, arguments.label_studio)
    if arguments.jsonl and any(other_outputs):
        raise UsageError("--jsonl cannot be combined with --json, --out, --coco or --label-studio")

    from stages.tools.predictions.arguments import split_arguments

    images: list[Path]
    phrases: list[str]
    words = [arguments.image, *(arguments.rest or ())]
    if arguments.table:
        images, phrases = [], []
    elif arguments.phrase:
        images, phrases = [Path(word) for word in words], arguments.phrase
    else:
        images, phrases = split_arguments(words)

    from model.prediction.printing import print_predictions
    from stages.tools.predictions import answer_file, prelabels, questions, running

    prelabels.check_prelabel_files(arguments.coco, arguments.label_studio)
    if arguments.table:
        rows = list(questions.from_table(arguments.table, arguments.images))
    else:
        rows = questions.from_arguments(images, phrases)
    tiles = arguments.tile_size or arguments.tiles
    if arguments.jsonl:
        answer_file.check_answer_file(arguments.jsonl)
        from stages.tools.predictions.batch import write_answers

        with advising_on_memory(MEMORY_ADVICE):
            write_answers(arguments.jsonl, rows, load_model(arguments), arguments.model, tiles)
        return
    is_batch = len(images) != 1 or questions.is_collection(images[0])
    options = running.Options(arguments.out, arguments.explain, is_batch, tiles)
    with advising_on_memory(MEMORY_ADVICE):
        answers = running.predict(questions.checked(rows), partial(load_model, arguments), options)
    if arguments.coco:
        prelabels.write_coco(arguments.coco, answers)
    if arguments.label_studio:
        prelabels.write_label_studio(arguments.label_studio, answers, arguments.model)
    print_predictions([(asked.image, each) for asked, each in answers], is_batch, arguments.json)
