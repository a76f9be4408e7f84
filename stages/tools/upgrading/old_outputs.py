"""Finds the folders that earlier stages wrote and the present ones do not."""

from collections.abc import Iterator
from pathlib import Path

from stages.common.params import PARAMS, flatten, read_yaml

RETIRED = ("data/refs", "data/index", "data/images")


def old_outputs(root: Path) -> Iterator[tuple[str, int]]:
    """Each with its bytes, if it is still as dvc.lock records it. Else a user's files are there."""
    stages = read_yaml(root / "dvc.lock")["stages"].values()
    named = [
        (root / str(value)).resolve()
        for value in flatten(read_yaml(root / PARAMS)).values()
        if isinstance(value, str)
    ]
    for output in (output for stage in stages for output in stage.get("outs", ())):
        folder = (root / output["path"]).resolve()
        if output["path"] in RETIRED and not any(path.is_relative_to(folder) for path in named):
            sizes = [file.stat().st_size for file in folder.rglob("*") if file.is_file()]
            if (len(sizes), sum(sizes)) == (output["nfiles"], output["size"]):
                yield output["path"], sum(sizes)
