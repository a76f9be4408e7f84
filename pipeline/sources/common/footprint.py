"""How much a source will fetch and store."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from PIL import Image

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
