"""`tobvg init DIR`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

HELP = "make a git and DVC workspace with its own copy of the code and settings"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")


def run(arguments: Namespace) -> None:
    from stages.tools.workspace import create_workspace

    create_workspace(arguments.folder)
    print(f"Made {arguments.folder}. Run `dvc repro` there for the demo.")
