"""Sizes on disk, and whether the disks can hold what is still to be written."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from .errors import DataError


class Need(NamedTuple):
    what: str
    folder: Path
    size: int


def size_on_disk(path: Path) -> int:
    """A file with several hard links, as a checkpoint's best weights are, counts once."""
    sizes = {}
    for file in (path, *path.rglob("*")):
        with suppress(FileNotFoundError):  # a live run prunes its checkpoints
            if file.is_file():
                status = file.stat()
                sizes[status.st_dev, status.st_ino] = status.st_size
    return sum(sizes.values())


def format_size(size: int) -> str:
    return tqdm.format_sizeof(size, "B") if size >= 1000 else f"{size}B"


def check_free_space(needs: Iterable[Need], advice: str) -> None:
    """Needs that share a disk are added up."""
    by_disk: dict[int, list[Need]] = {}
    for need in needs:
        if need.size:
            by_disk.setdefault(_existing(need.folder).stat().st_dev, []).append(need)
    for shared in by_disk.values():
        folder = _existing(shared[-1].folder)
        total, free = sum(need.size for need in shared), shutil.disk_usage(folder).free
        if total > free:
            parts = ", ".join(f"{need.what} {format_size(need.size)}" for need in shared)
            raise DataError(
                f"the disk of {folder} has {format_size(free)} free, and needs an estimated "
                f"{format_size(total)} ({parts}). Free some space, {advice}"
            )


def _existing(path: Path) -> Path:
    path = path.resolve()
    return next(each for each in (path, *path.parents) if each.exists())
