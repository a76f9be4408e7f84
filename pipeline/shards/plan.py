"""Which pictures go into which shard. The plan depends on the index and the seed alone."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .manifest import TRAIN

# Readers hold one shard in memory. This many pixels are about 350 COCO photos, or 55 MB.
PIXELS_PER_SHARD = 100_000_000
PICTURES_PER_SHARD = 1000


@dataclass(frozen=True, eq=False)
class ShardPlan:
    split: str
    view: int
    path: str
    rows: np.ndarray  # rows of the index, picture by picture
    pictures: int


def plain_name(split: str) -> str:
    """A split's name for paths and keys: some object stores read "+" in a URL as a space."""
    return split.replace("+", "plus")


def seeded_generator(*parts: object) -> np.random.Generator:
    digest = hashlib.sha256("/".join(map(str, parts)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def plan_shards(index: pa.Table, views: int, seed: int) -> list[ShardPlan]:
    """Training pictures are shuffled anew for each view; held-out ones are in order of id."""
    image_ids = index["image_id"].to_numpy()
    pixels = index["width"].to_numpy().astype(np.int64) * index["height"].to_numpy()
    plans = []
    for split in sorted(index["split"].unique().to_pylist(), key=lambda s: (s != TRAIN, s)):
        rows = np.flatnonzero(pc.equal(index["split"], split).to_numpy())
        rows = rows[np.argsort(image_ids[rows], kind="stable")]
        starts = np.unique(image_ids[rows], return_index=True)[1]
        rows_of = np.split(rows, starts[1:])
        loads = np.maximum(pixels[rows[starts]], PIXELS_PER_SHARD // PICTURES_PER_SHARD)
        for view in range(views + 1 if split == TRAIN else 1):
            order = np.arange(len(starts))
            if split == TRAIN:
                seeded_generator(seed, "order", view).shuffle(order)
            for number, pictures in enumerate(_cut_evenly(order, loads[order])):
                path = f"{plain_name(split)}/view{view:02d}-{number:05d}.tar"
                shard_rows = np.concatenate([rows_of[picture] for picture in pictures])
                plans.append(ShardPlan(split, view, path, shard_rows, len(pictures)))
    return plans


def _cut_evenly(pictures: np.ndarray, loads: np.ndarray) -> list[np.ndarray]:
    total = int(loads.sum())
    shard_of = (np.cumsum(loads) - loads) * math.ceil(total / PIXELS_PER_SHARD) // total
    return np.split(pictures, np.flatnonzero(np.diff(shard_of)) + 1)
