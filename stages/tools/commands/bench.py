"""`tobvg bench`."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from stages.common.errors import UsageError

HELP = "time evaluation, training and loading against a plain baseline"
PARTS = ("evaluation", "trades", "latency", "training", "overhead", "loader", "table5", "cost")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--preset", nargs="+", default=["tob-attbalance"], metavar="NAME", help="the model to time")
    add("--baseline", default="baseline", metavar="NAME", help="the baseline's preset")
    add("--shards", type=Path, metavar="DIR", help="use these pictures, not generated ones")
    add("--only", nargs="+", choices=PARTS, metavar="PART", help=f"any of {', '.join(PARTS)}")
    add(
        "--precision",
        default="auto",
        choices=("auto", "fp32", "bf16", "fp16"),
        help="the precision of both models",
    )
    add("--random-weights", action="store_true", help="download nothing")
    add("--compile", action="store_true", help="time training and overhead with train.compile")
    add("--rounds", type=_count, default=3, help="how often each side is timed")
    add("--batch", type=_count, help="expressions in a step (4 on a CPU, 32 on a GPU)")
    add("--pictures", type=_count, help="pictures to evaluate (6 on a CPU, 192 on a GPU)")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: Namespace) -> None:
    if not arguments.shards and "loader" in (arguments.only or ()):
        raise UsageError("the loader is timed on real shards; give --shards data/shards")
    arguments.only = arguments.only or [p for p in PARTS if p != "loader" or arguments.shards]
    from stages.tools.bench.suite import run_parts

    if arguments.json:
        print(json.dumps(dict(run_parts(arguments)), indent=2))
        return
    for name, figures in run_parts(arguments):
        width = max(map(len, figures))
        lines = (f"  {label:{width}}  {_show(value)}" for label, value in figures.items())
        print(name, *lines, sep="\n", flush=True)


def _show(value: Any) -> str:
    if isinstance(value, dict):
        return f"{_show(value['median'])} ({_show(value['min'])} to {_show(value['max'])})"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
