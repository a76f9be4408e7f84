"""Building a whole set of shards, on all cores."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..augment.views import Recipe
from ..common.atomic import atomic_folder
from ..common.errors import DataError
from ..common.markdown import CARD
from ..common.progress import progress
from ..index.table import read_index, read_objects, read_summary
from ..photos.store import PhotoStore
from .card import render_card
from .describing import MOST_ABSENCES
from .indexes import write_indexes
from .manifest import COUNTS, FORMAT_REDUCED, FORMAT_UNSCALED, MANIFEST
from .plan import ShardPlan, plan_reductions, plan_shards
from .samples import SampleMaker
from .write import RATIO_EDGES, ShardWriter, WrittenShard

# What the workers may take together, and what one needs: a base, and copies of its picture.
WORKER_MEMORY = 1_300_000_000
WORKER_BASE = 35_000_000
WORKER_BYTES_PER_PIXEL = 20

Job = Callable[[ShardWriter, Any], Any]

_writer: ShardWriter


def build_shards(
    index_folder: Path,
    images: Path,
    out: Path,
    *,
    recipe: Recipe,
    views: int,
    seed: int,
    max_side: int | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Write the shards, their manifest and their card to `out`, and return the manifest."""
    index = read_index(index_folder).with_format("arrow")[:].combine_chunks()
    source = read_summary(index_folder)
    plans = plan_shards(index, views, seed, max_side)
    reductions = plan_reductions(index, views, max_side)
    workers = min(workers or _count_workers(index), max(len(plans), len(reductions)))
    classes = [names[0] for names in source.get("classes", ())]
    maker = SampleMaker(
        PhotoStore(images), recipe, seed, max_side, read_objects(index_folder), classes
    )
    if source.get("exhaustive") and len(classes) > MOST_ABSENCES:
        print(f"Of {len(classes):,} classes, a picture stores at most {MOST_ABSENCES} as absent.")
    with atomic_folder(out) as folder:
        with _on_workers(ShardWriter(index, maker, folder), workers) as run:
            # Each view orders the pictures anew, so a shard would decode a large one again.
            if reductions:
                prepared = run(ShardWriter.prepare, reductions)
                list(progress(prepared, total=len(reductions), label="Reducing", unit="picture"))
            shards = run(ShardWriter.write, plans)
            written = list(progress(shards, total=len(plans), label="Writing shards", unit="shard"))
        manifest = {
            "format": FORMAT_REDUCED if reductions else FORMAT_UNSCALED,
            "source": source,
            "recipe": {"views": views, "seed": seed, **asdict(recipe), "max_side": max_side},
            "box_ratio_edges": list(RATIO_EDGES),
            "splits": _describe_splits(plans, written),
        }
        write_indexes(folder, manifest)
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
        (folder / CARD).write_text(render_card(manifest), encoding="utf-8")
    return manifest


def _count_workers(index: pa.Table) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    largest = pc.max(pc.multiply(index["width"].cast(pa.int64()), index["height"])).as_py()
    affordable = WORKER_MEMORY // (WORKER_BASE + WORKER_BYTES_PER_PIXEL * int(largest))
    return max(1, min(cores or 1, affordable))


@contextmanager
def _on_workers(writer: ShardWriter, workers: int) -> Iterator[Callable[[Job, Any], Iterable[Any]]]:
    """Yields a function that maps one of the writer's methods over plans, in order."""
    if workers == 1:
        yield lambda job, plans: map(partial(job, writer), plans)
        return
    try:
        with ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(writer,)) as pool:
            yield lambda job, plans: pool.map(partial(_run_in_worker, job), plans)
    except BrokenProcessPool as error:
        raise DataError("A process writing shards was killed, perhaps for memory.") from error


def _start_worker(writer: ShardWriter) -> None:
    global _writer
    cv2.setNumThreads(0)
    _writer = writer


def _run_in_worker(job: Job, plan: Any) -> Any:
    return job(_writer, plan)


def _describe_splits(plans: list[ShardPlan], written: list[WrittenShard]) -> dict[str, Any]:
    splits = {}
    for split in dict.fromkeys(plan.split for plan in plans):
        shards = [pair for pair in zip(plans, written, strict=True) if pair[0].split == split]
        originals = [(plan, shard) for plan, shard in shards if plan.view == 0]
        optional = {
            "several_boxes": sum(shard.several_boxes for _, shard in originals),
            **{
                key: sum(s.entry.get(key, 0) for _, s in originals) for key in ("absences", *COUNTS)
            },
            "masks": sum(shard.masks for _, shard in originals),
        }
        splits[split] = {
            "images": sum(plan.pictures for plan, _ in originals),
            "expressions": sum(shard.entry["expressions"] for _, shard in originals),
            **{key: count for key, count in optional.items() if count},
            "box_ratio_counts": np.sum([s.ratio_counts for _, s in originals], axis=0).tolist(),
            "cropped_expressions": sum(shard.cropped for _, shard in shards),
            "flipped_expressions": sum(shard.flipped for _, shard in shards),
            "shards": [shard.entry for _, shard in shards],
        }
    return splits
