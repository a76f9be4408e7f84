"""`tobvg score PREDICTIONS --split NAME`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pipeline.export.dialects import QWEN_MAX_PIXELS, choose_dialect
from stages.common.errors import UsageError
from stages.tools.chosen_shards import add_shards_option, chosen_shards
from stages.tools.reply_options import add_reply_options

HELP = "score another model's predictions or raw replies against the shards"
PAGE = Path("report/index.html")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "predictions",
        metavar="PREDICTIONS",
        type=Path,
        nargs="+",
        help="JSON Lines, each with sentence_id and either bbox_xyxy, matches or a reply",
    )
    parser.add_argument(
        "--split",
        metavar="NAME",
        action="append",
        help="such as refcoco-val; may be repeated (default: the files' names)",
    )
    parser.add_argument(
        "--box-unit",
        choices=("pixels", "percent", "fraction", "per_mille"),
        help="of the boxes; by default the original's pixels, unless they look otherwise",
    )
    add_reply_options(parser, "read each line's reply as this model writes it", QWEN_MAX_PIXELS)
    add_shards_option(parser)
    parser.add_argument("--json", action="store_true", help="print every metric, as JSON")
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="write metrics.json, predictions/ and the report in a new folder",
    )


def run(arguments: Namespace) -> None:
    from stages.tools.destinations import check_new_folder, new_folder

    files, unit = arguments.predictions, arguments.box_unit
    dialect = choose_dialect(
        arguments.replies, arguments.min_pixels, arguments.max_pixels, QWEN_MAX_PIXELS
    )
    if dialect and unit:
        raise UsageError("--replies gives the frame of the boxes, so --box-unit would not act")
    shards = chosen_shards(arguments.shards)
    splits, known = arguments.split or [f.stem for f in files], shards.splits
    if not arguments.split and not set(splits) <= set(known):
        raise UsageError(f"give --split, or name each file after its split: {', '.join(known)}")
    if arguments.out:
        check_new_folder(arguments.out)

    from stages.scoring.metrics import split_metrics
    from stages.scoring.table import format_scores
    from stages.scoring.text_blind import text_blind_box
    from stages.tools.predictions.submitted import read_submitted

    predictions = read_submitted(files, shards, splits, unit, dialect)
    blind_box = text_blind_box(shards)
    metrics = {split: split_metrics(lines, blind_box) for split, lines in predictions.items()}
    print(json.dumps(metrics, indent=2) if arguments.json else format_scores(metrics))
    if arguments.out:
        from stages.scoring.writing import write_results
        from stages.tools.predictions.page import render_answers

        page = render_answers([file.name for file in files], metrics, predictions, shards)
        with new_folder(arguments.out) as folder:
            write_results(folder, metrics, predictions)
            (folder / PAGE.parent).mkdir()
            (folder / PAGE).write_text(page, encoding="utf-8", newline="\n")
        print(f"Wrote {arguments.out}, with the report in {PAGE}.", file=sys.stderr)
