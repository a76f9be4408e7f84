"""Where each dataset's files lie, in an official archive and in .derived/refs alike."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from ...common.errors import DataError

INSTANCES = "instances.json"


class Layout(NamedTuple):
    folder: str
    partition: str

    @property
    def refs(self) -> str:
        return f"refs({self.partition}).p"


LAYOUTS = {
    "refcoco": Layout("refcoco", "unc"),
    "refcoco+": Layout("refcoco+", "unc"),
    "refcocog": Layout("refcocog", "umd"),
    "refcocog-google": Layout("refcocog", "google"),
    "demo": Layout("demo", "demo"),
}


def pick_folder(
    folders: Iterable[PurePosixPath], root: str, dataset: str, *, alone: bool
) -> PurePosixPath | None:
    """Which of the folders under `root` is the dataset's.

    refcoco and refcoco+ name their files alike, so only a folder's name tells them apart.
    A dataset that is chosen `alone` may also lie in a folder that names no dataset.
    """
    named = {folder: _dataset_named(root, folder) for folder in sorted(set(folders))}
    found = [folder for folder, name in named.items() if name == LAYOUTS[dataset].folder]
    if not found and alone:
        found = [folder for folder, name in named.items() if name is None]
    if len(found) > 1:
        raise DataError(
            f"data.annotations holds {dataset} in both {found[0]} and {found[1]}; keep one"
        )
    return found[0] if found else None


def _dataset_named(root: str, folder: PurePosixPath) -> str | None:
    """The last dataset name on the way to the folder."""
    endings = re.findall(r"refcoco(\+|[-_ ]?plus|g(?![a-z]))?", f"{root}/{folder}".lower())
    if not endings:
        return None
    return "refcoco+" if endings[-1].endswith("plus") else f"refcoco{endings[-1]}"
