"""`tobvg keep DIR`."""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from stages.common.errors import UsageError
from stages.common.paths import MODEL

HELP = "copy the trained model out of results/, where a rerun would replace it"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")


def run(arguments: Namespace) -> None:
    from stages.common.inputs import OUTPUTS
    from stages.common.release import PACKAGES
    from stages.tools.workspace import ignore_in_git, new_folder

    folder: Path = arguments.folder
    if not (MODEL / "config.json").is_file():
        raise UsageError(f"there is no trained model in {MODEL}; run `dvc repro` first")
    for output in OUTPUTS:
        if folder.resolve().is_relative_to(output.resolve()):
            raise UsageError(f"a rerun replaces what is in {output}/; choose a folder outside it")
    for package in PACKAGES:
        if folder.resolve().is_relative_to(Path(package).resolve()):
            raise UsageError(f"{package}/ holds the code; choose a folder outside it")
    with new_folder(folder) as partial:
        # Contents only: DVC's outputs may be read-only links into its cache.
        shutil.copytree(MODEL, partial, copy_function=shutil.copyfile, dirs_exist_ok=True)
    ignore_in_git(folder)
    print(f"Kept the model in {folder}.")
