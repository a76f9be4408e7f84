"""`tobvg predict IMAGE PHRASE...` and `tobvg predict --table FILE`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from stages.common.errors import UsageError
from stages.common.paths import MODEL

HELP = "find the box for each phrase in a picture, or for a table of pictures and phrases"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s (IMAGE PHRASE... | --table FILE) [options]"
    image = parser.add_argument("image", metavar="IMAGE", type=Path)
    phrases = parser.add_argument("phrases", metavar="PHRASE", nargs="+", help="quote each phrase")
    # Not nargs "?" and "*", which would lose the phrases after an option that follows IMAGE.
    image.required = phrases.required = False
    parser.add_argument(
        "--model", metavar="DIR", default=str(MODEL), help="a folder or a hub name (%(default)s)"
    )
    parser.add_argument(
        "--table", metavar="FILE", type=Path, help="CSV or JSON Lines with image and text columns"
    )
    parser.add_argument(
        "--images", metavar="DIR", type=Path, help="where a table's pictures are (its own folder)"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    parser.add_argument(
        "--out", metavar="PNG", type=Path, help="draw the boxes; with --table, a new folder"
    )
    parser.add_argument(
        "--explain", action="store_true", help="add attention and merged-token maps to --out"
    )
    parser.add_argument("--device", help="such as cpu or cuda:1 (a GPU if there is one)")


def run(arguments: Namespace) -> None:
    if arguments.table and arguments.image:
        raise UsageError("give either IMAGE and PHRASE, or --table, not both")
    if not arguments.table and not arguments.phrases:
        raise UsageError("give a picture and at least one phrase, or --table FILE")
    if arguments.images and not arguments.table:
        raise UsageError("--images is the folder of a table's pictures, so it needs --table")
    if arguments.explain and not arguments.out:
        raise UsageError("--explain draws maps, so it needs --out")

    from stages.tools.predictions import questions, running

    if arguments.table:
        asked = questions.from_table(arguments.table, arguments.images)
    else:
        asked = questions.from_arguments(arguments.image, arguments.phrases)
    options = running.Options(
        model=arguments.model,
        device=arguments.device,
        out=arguments.out,
        explain=arguments.explain,
        is_table=bool(arguments.table),
    )
    running.print_answers(running.predict(asked, options), options.is_table, arguments.json)
