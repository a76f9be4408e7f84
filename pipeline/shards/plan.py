"""Which pictures go into which shard. The plan depends on the index and the settings alone.

A shard should be a random draw, whatever the order of the labels, and appending should change few
shards. But where a hash alone places the pictures, 1% more of them reach every shard. So the last
tenth or so of a split waits in shards of their own. Each time the set grows by 1.25%, one of 16
lanes of hashes takes in its waiting pictures, which changes only that lane's shards.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .manifest import TRAIN

# Readers hold one shard in memory. This many are about 330 COCO photos, or 55 MB.
MAX_MEGAPIXELS = 100
LEAST_PIXELS = 100_000  # that a picture counts as
LANES, GROWTH_PER_LANE = 16, 80  # the second as its inverse


@dataclass(frozen=True, eq=False)
class ShardPlan:
    """Of one shard in each view: all hold the same pictures, so that each is decoded once."""

    split: str
    number: int  # which stays when other shards come or go, so some numbers are unused
    rows: np.ndarray  # rows of the index, picture by picture in order of id
    pictures: int


def plain_name(split: str) -> str:
    """A split's name for paths and keys: some object stores read "+" in a URL as a space."""
    return split.replace("+", "plus")


def seeded_generator(*parts: object) -> np.random.Generator:
    digest = hashlib.sha256("/".join(map(str, parts)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def plan_shards(
    index: pa.Table, order: pa.Array, max_side: int | None, max_megapixels: float
) -> list[ShardPlan]:
    """Train comes first. `order` has the image_ids as the labels first name them."""
    image_ids, width, height = (index[key].to_numpy() for key in ("image_id", "width", "height"))
    scales = np.minimum(1, max_side / np.maximum(width, height)) if max_side else 1
    loads = np.maximum((width * height * scales**2).astype(np.int64), LEAST_PIXELS)
    positions = pc.index_in(index["image_id"], order).to_numpy()
    plans = []
    for split in sorted(index["split"].unique().to_pylist(), key=lambda s: (s != TRAIN, s)):
        rows = np.flatnonzero(pc.equal(index["split"], split).to_numpy())
        rows = rows[np.argsort(image_ids[rows], kind="stable")]
        ids, starts, counts = np.unique(image_ids[rows], return_index=True, return_counts=True)
        keys = _keys(ids, positions[rows[starts]].argsort().argsort())
        parts = _halved(np.arange(len(ids)), keys, loads[rows[starts]], round(max_megapixels * 1e6))
        for number, pictures in sorted(parts, key=lambda part: part[0]):
            own = [rows[starts[each] : starts[each] + counts[each]] for each in pictures]
            plans.append(ShardPlan(split, number, np.concatenate(own), len(pictures)))
    return plans


def _keys(image_ids: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Each picture's hash, over a lowest bit that says whether it is waiting."""
    digests = (hashlib.sha256(b"shard %d" % each).digest() for each in image_ids.tolist())
    hashes = np.array([int.from_bytes(digest[:7]) for digest in digests])
    taken_in, size, step = np.zeros(LANES, int), 1, 0
    while size <= len(image_ids):
        taken_in[step % LANES] = size
        size, step = size + size // GROWTH_PER_LANE + 1, step + 1
    return np.asarray(hashes << 1 | (positions >= taken_in[hashes % LANES]))


def _halved(
    pictures: np.ndarray, keys: np.ndarray, loads: np.ndarray, most: int, bit: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """Parted by one bit of their keys after another until they fit. Those bits number a part."""
    if len(pictures) > 1 and loads[pictures].sum() > most and bit < 63:
        for side in (0, 1):
            yield from _halved(
                pictures[keys[pictures] >> bit & 1 == side], keys, loads, most, bit + 1
            )
    elif len(pictures):
        yield int(keys[pictures[0]]) % 2**bit, pictures
