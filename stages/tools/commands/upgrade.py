"""`tobvg upgrade`."""

from argparse import ArgumentParser, Namespace

HELP = "merge the installed code into this workspace, keeping your edits and settings"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--allow-downgrade",
        action="store_true",
        help="merge the installed code even if it is older",
    )


def run(arguments: Namespace) -> None:
    from stages.tools.upgrading.running import upgrade

    upgrade(arguments.allow_downgrade)
