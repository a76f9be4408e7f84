"""Building a whole set of shards, and only what earlier builds have not."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..augment.views import Recipe
from ..common.atomic import atomic_folder, link_or_copy
from ..common.markdown import CARD
from ..common.memo import Memo, digest, open_memo
from ..common.progress import progress
from ..common.spill import Spill, Spilled
from ..common.workers import LOCAL, Workers
from ..index.table import Objects, read_pictures, read_summary, read_table
from ..photos.store import PhotoStore
from .card import render_card
from .describing import MOST_ABSENCES
from .indexes import write_indexes
from .manifest import COUNTS, FORMAT_REDUCED, FORMAT_UNSCALED, MANIFEST, TRAIN
from .plan import MAX_MEGAPIXELS, ShardPlan, plan_shards
from .samples import Labelled, SampleMaker
from .store import open_store
from .write import RATIO_EDGES, Job, ShardWriter, WrittenShard

# What the workers may take together, and what one needs: a base, and copies of its picture.
WORKER_MEMORY = 1_300_000_000
WORKER_BASE = 35_000_000
WORKER_BYTES_PER_PIXEL = 20


def build_shards(
    index_folder: Path,
    images: Path,
    out: Path,
    *,
    recipe: Recipe,
    views: int,
    seed: int,
    max_side: int | None = None,
    max_megapixels: float = MAX_MEGAPIXELS,
    workers: Workers = LOCAL,
    shared: bool = False,
) -> dict[str, Any]:
    """Write the shards, their manifest and their card to `out`, and return the manifest.

    `shared` keeps the shards for later builds, where `out` will not last.
    """
    source, index = read_summary(index_folder), read_table(index_folder).combine_chunks()
    pictures = read_pictures(index_folder, ["image_id", "objects"]).combine_chunks()
    plans = plan_shards(index, pictures["image_id"], max_side, max_megapixels)
    width, height = index["width"].to_numpy(), index["height"].to_numpy()
    is_reduced = max_side and max(width.max(), height.max()) > max_side
    affordable = WORKER_MEMORY // (WORKER_BASE + WORKER_BYTES_PER_PIXEL * (width * height).max())
    classes = [names[0] for names in source.get("classes", ())]
    if source.get("exhaustive") and len(classes) > MOST_ABSENCES:
        print(f"Of {len(classes):,} classes, a picture stores at most {MOST_ABSENCES} as absent.")
    maker = SampleMaker(recipe, seed, max_side, classes)
    groups = _groups(plans, index, pictures, PhotoStore(images))
    with (
        open_store(workers.reuse, out, shared) as store,
        open_memo(workers.reuse, ShardWriter.__module__) as memo,
    ):
        writer = ShardWriter(maker, store, (store, out.absolute()))
        jobs = (_job(plan, group, views, maker, memo) for plan, group in groups)
        written: list[tuple[ShardPlan, WrittenShard]] = []
        spill, rows = Spill(), dict[str, Spilled]()
        with closing(workers.map(writer.write, jobs, min(int(affordable), len(plans)))) as results:
            shown = progress(results, total=len(plans), label="Writing shards", unit="groups")
            for plan, ((key, picture_keys), made) in zip(plans, shown, strict=True):
                memo.put(key, made)
                for picture_key, places in zip(picture_keys, made.places, strict=True):
                    memo.put(picture_key, places)
                written += [(plan, shard) for shard in made.shards]
                for shard, own in zip(made.shards, made.rows, strict=True):
                    rows[shard.entry["path"]] = spill.put(own)
        manifest = {
            "format": FORMAT_REDUCED if is_reduced else FORMAT_UNSCALED,
            "source": source,
            "recipe": {"views": views, "seed": seed, **asdict(recipe), "max_side": max_side},
            "box_ratio_edges": list(RATIO_EDGES),
            "splits": _describe_splits(written),
        }
        with atomic_folder(out) as folder:
            for path in (shard.entry["path"] for _, shard in written):
                (folder / path).parent.mkdir(exist_ok=True)
                link_or_copy(store / path, folder / path)
            write_indexes(
                folder,
                manifest,
                lambda shard: pa.ipc.open_stream(rows[shard.entry["path"]].load()).read_all(),
            )
            (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
            (folder / CARD).write_text(render_card(manifest), encoding="utf-8")
    return manifest


def _groups(
    plans: list[ShardPlan], index: pa.Table, pictures: pa.Table, photos: PhotoStore
) -> Iterator[tuple[ShardPlan, list[Labelled]]]:
    positions = {key: row for row, key in enumerate(pictures["image_id"].to_pylist())}
    for plan in plans:
        rows_of = {
            # A column that only other pictures fill must not count as a change.
            image_id: [{k: v for k, v in row.items() if v is not None} for row in rows]
            for image_id, rows in groupby(index.take(plan.rows).to_pylist(), itemgetter("image_id"))
        }
        texts = pictures["objects"].take([positions[key] for key in rows_of]).to_pylist()
        objects = (Objects(*json.loads(text)) if text else None for text in texts)
        yield plan, list(map(Labelled, rows_of.values(), photos.locate(rows_of), objects))


def _job(
    plan: ShardPlan, pictures: list[Labelled], views: int, maker: SampleMaker, memo: Memo
) -> tuple[tuple[bytes, list[bytes]], Job]:
    """The keys of its results in the memo, and the job."""
    views = views + 1 if plan.split == TRAIN else 1
    picture_keys = list(map(maker.key, pictures))
    key = digest((plan.number, views, picture_keys))
    places = [memo.get(each) or [] for each in picture_keys]
    return (key, picture_keys), Job(plan.split, plan.number, views, pictures, memo.get(key), places)


def _describe_splits(written: list[tuple[ShardPlan, WrittenShard]]) -> dict[str, Any]:
    splits = {}
    for split in dict.fromkeys(plan.split for plan, _ in written):
        shards = [pair for pair in written if pair[0].split == split]
        shards.sort(key=lambda pair: pair[1].entry["view"])
        originals = [(plan, shard) for plan, shard in shards if shard.entry["view"] == 0]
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
