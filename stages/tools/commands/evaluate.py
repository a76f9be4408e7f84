"""`tobvg evaluate --model DIR`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from stages.tools.chosen_shards import add_shards_option, chosen_shards

HELP = "score a saved model on the current shards, without training"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model", metavar="DIR", required=True, help="a folder, a hub name or `untrained`"
    )
    parser.add_argument(
        "--trust-remote-code", action="store_true", help="run the code that the model carries"
    )
    add_shards_option(parser)
    parser.add_argument("--json", action="store_true", help="print every metric, as JSON")
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="write metrics.json and predictions/ in a new folder",
    )


def run(arguments: Namespace) -> None:
    from stages.settings.full import load_settings
    from stages.tools.destinations import check_new_folder, new_folder

    settings = load_settings()
    shards = chosen_shards(arguments.shards)
    if arguments.out:
        check_new_folder(arguments.out)
    from stages.scoring.evaluation import evaluate
    from stages.scoring.writing import write_results

    scored = evaluate(
        arguments.model,
        shards,
        settings,
        as_json=arguments.json,
        trust_remote_code=arguments.trust_remote_code,
    )
    if scored and arguments.out:
        with new_folder(arguments.out) as folder:
            write_results(folder, scored.metrics, scored.predictions)
