"""Building a whole set of shards, on all cores."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..augment.views import Recipe
from ..common.atomic import atomic_folder
from ..common.errors import DataError
from ..common.progress import progress
from ..index.table import read_index, read_summary
from .card import CARD, render_card
from .manifest import FORMAT, MANIFEST
from .plan import ShardPlan, plan_shards
from .write import RATIO_EDGES, ShardWriter, WrittenShard

# What the workers may take together, and what one needs: a base, and copies of its picture.
WORKER_MEMORY = 1_300_000_000
WORKER_BASE = 35_000_000
WORKER_BYTES_PER_PIXEL = 20

_writer: ShardWriter


def build_shards(
    index_folder: Path,
    images: Path,
    out: Path,
    *,
    recipe: Recipe,
    views: int,
    seed: int,
    workers: int | None = None,
) -> dict[str, Any]:
    """Write the shards, their manifest and their card to `out`, and return the manifest."""
    index = read_index(index_folder).with_format("arrow")[:].combine_chunks()
    source = read_summary(index_folder)
    plans = plan_shards(index, views, seed)
    workers = min(workers or _count_workers(index), len(plans))
    with atomic_folder(out) as folder:
        results = _write_all(plans, workers, (index, images, folder, recipe, seed))
        written = list(progress(results, total=len(plans), label="Writing shards", unit="shard"))
        manifest = {
            "format": FORMAT,
            "source": source,
            "recipe": {"views": views, "seed": seed, **asdict(recipe)},
            "box_ratio_edges": list(RATIO_EDGES),
            "splits": _describe_splits(plans, written),
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
        (folder / CARD).write_text(render_card(manifest), encoding="utf-8")
    return manifest


def _count_workers(index: pa.Table) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    largest = pc.max(pc.multiply(index["width"].cast(pa.int64()), index["height"])).as_py()
    affordable = WORKER_MEMORY // (WORKER_BASE + WORKER_BYTES_PER_PIXEL * int(largest))
    return max(1, min(cores or 1, affordable))


def _write_all(
    plans: list[ShardPlan], workers: int, arguments: tuple[pa.Table, Path, Path, Recipe, int]
) -> Iterator[WrittenShard]:
    # Opened here first, so that a missing store is its own error and not a broken pool.
    writer = ShardWriter(*arguments)
    if workers == 1:
        yield from map(writer.write, plans)
        return
    try:
        with ProcessPoolExecutor(workers, initializer=_start_worker, initargs=arguments) as pool:
            yield from pool.map(_write_in_worker, plans)
    except BrokenProcessPool as error:
        raise DataError("A process writing shards was killed, perhaps for memory.") from error


def _start_worker(*arguments: Any) -> None:
    global _writer
    cv2.setNumThreads(0)
    _writer = ShardWriter(*arguments)


def _write_in_worker(plan: ShardPlan) -> WrittenShard:
    return _writer.write(plan)


def _describe_splits(plans: list[ShardPlan], written: list[WrittenShard]) -> dict[str, Any]:
    splits = {}
    for split in dict.fromkeys(plan.split for plan in plans):
        shards = [pair for pair in zip(plans, written, strict=True) if pair[0].split == split]
        originals = [(plan, shard) for plan, shard in shards if plan.view == 0]
        splits[split] = {
            "images": sum(plan.pictures for plan, _ in originals),
            "expressions": sum(len(plan.rows) for plan, _ in originals),
            "box_ratio_counts": np.sum([s.ratio_counts for _, s in originals], axis=0).tolist(),
            "cropped_expressions": sum(shard.cropped for _, shard in shards),
            "flipped_expressions": sum(shard.flipped for _, shard in shards),
            "shards": [shard.entry for _, shard in shards],
        }
    return splits
