"""The `tobvg` command line: one module in `stages/tools/commands/` for each command."""

import argparse
import importlib
import pkgutil
import sys

from pipeline.common.version import VERSION
from stages.common.errors import run
from stages.tools import commands


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="tobvg", description="Given a picture and a phrase, find the box."
    )
    parser.add_argument("--version", action="version", version=f"tobvg {VERSION}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    argv = sys.argv[1:] if argv is None else argv
    names = [found.name.replace("_", "-") for found in pkgutil.iter_modules(commands.__path__)]
    # A command imports no other. Only the help, and a mistyped name, list them all.
    for name in argv[:1] if argv and argv[0] in names else names:
        command = importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}")
        subparser = subparsers.add_parser(name, help=command.HELP, description=command.HELP)
        command.add_arguments(subparser)
        subparser.set_defaults(command=command.run)
    arguments = parser.parse_args(argv)
    run(lambda: arguments.command(arguments))


if __name__ == "__main__":
    main()
