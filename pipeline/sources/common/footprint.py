"""How much a source will fetch and store, and whether the disks can hold it."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from PIL import Image
from tqdm import tqdm

from ...common.errors import DataError
from ...common.files import FileSet
from ...common.pictures import open_stored, reduced_size

SAMPLED_PICTURES = 20
# A picture in the shards, with its JSON and tar headers. Large photos compress better than this.
SHARD_BYTES_PER_PIXEL = 0.4
SHARD_BYTES_PER_PICTURE = 3000
REENCODING_GROWTH = 1.2
# An augmented view stores a picture twice where only some of its phrases allow a crop or a flip.
VIEW_FACTOR = 1.2


class Footprint(NamedTuple):
    """What a source expects, before it has fetched anything. Sizes are in bytes."""

    download: int  # still to be fetched into the per-user cache
    annotations: int
    training_pictures: int
    held_out_pictures: int
    picture_bytes: float  # of the mean file
    picture_sizes: Sequence[tuple[int, int]]  # typical widths and heights

    def photo_store(self) -> int:
        return round((self.training_pictures + self.held_out_pictures) * self.picture_bytes)

    def shards(self, views: int, max_side: int | None) -> int:
        stored = [reduced_size(*size, max_side) for size in self.picture_sizes] or [(0, 0)]
        encoded = SHARD_BYTES_PER_PIXEL * fmean(width * height for width, height in stored)
        # Pages and drawings compress far better than photos, which their files show.
        each = min(encoded, REENCODING_GROWTH * self.picture_bytes) + SHARD_BYTES_PER_PICTURE
        samples = self.held_out_pictures + self.training_pictures * (1 + views * VIEW_FACTOR)
        return round(samples * each)


class Need(NamedTuple):
    what: str
    folder: Path
    size: int


def sample_pictures(files: FileSet, names: Sequence[str]) -> tuple[float, list[tuple[int, int]]]:
    """The mean size in bytes and the sides of a few of the pictures. None is decoded."""
    lengths, sizes = [], []
    for name in names[:: max(1, len(names) // SAMPLED_PICTURES)][: 2 * SAMPLED_PICTURES]:
        try:
            data = files.read(name)
            lengths.append(len(data))
            sizes.append(open_stored(data).size)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            continue  # The index stage says what is wrong with it.
    return fmean(lengths or [0]), sizes


def size_on_disk(path: Path) -> int:
    if path.is_file():
        return path.stat().st_size
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return sum(file.stat().st_size for file in files if file.is_file())


def show_bytes(size: float) -> str:
    return str(tqdm.format_sizeof(size, "B"))


def check_free_space(needs: Iterable[Need]) -> None:
    """Needs that share a disk are added up."""
    by_disk: dict[int, list[Need]] = {}
    for need in needs:
        if need.size:
            by_disk.setdefault(_existing(need.folder).stat().st_dev, []).append(need)
    for shared in by_disk.values():
        folder = _existing(shared[-1].folder)
        total, free = sum(need.size for need in shared), shutil.disk_usage(folder).free
        if total > free:
            parts = ", ".join(f"{need.what} {show_bytes(need.size)}" for need in shared)
            raise DataError(
                f"the disk of {folder} has {show_bytes(free)} free, and the data needs an "
                f"estimated {show_bytes(total)} ({parts}). Free some space, lower shards.views or "
                "shards.max_side, or move the workspace or TOBVG_CACHE to another disk"
            )


def _existing(path: Path) -> Path:
    path = path.resolve()
    return next(each for each in (path, *path.parents) if each.exists())
