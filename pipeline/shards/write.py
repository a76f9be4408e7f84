"""Writing one shard."""

import hashlib
import heapq
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image
from webdataset import TarWriter

from ..augment.views import Recipe, Record, augment_sample
from ..common.errors import DataError
from ..common.files import file_digest
from ..common.jpeg import strip_metadata
from ..common.pictures import decode_picture, is_plain_jpeg
from ..photos.store import PhotoStore
from .plan import ShardPlan, plain_name, seeded_generator

ORIGINAL_QUALITY = 95
VIEW_QUALITY = 90
LONGEST_JPEG_SIDE = 65_500
SIBLING_GAP = 40  # pictures between two samples of one picture
RATIO_EDGES = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0)

Sample = tuple[bytes, Record]


@dataclass(frozen=True)
class WrittenShard:
    entry: dict[str, Any]  # for the manifest
    ratio_counts: list[int]  # expressions between each pair of RATIO_EDGES
    cropped: int
    flipped: int


class ShardWriter:
    def __init__(self, index: pa.Table, images: Path, out: Path, recipe: Recipe, seed: int) -> None:
        self.index = index
        self.photos = PhotoStore(images)
        self.out = out
        self.recipe = recipe
        self.seed = seed

    def write(self, plan: ShardPlan) -> WrittenShard:
        rows = self.index.take(plan.rows).to_pylist()
        pictures = (
            self._samples(list(picture_rows), plan.view)
            for _, picture_rows in groupby(rows, key=lambda row: row["image_id"])
        )
        path = self.out / plan.path
        path.parent.mkdir(exist_ok=True)
        ratios: list[float] = []
        samples = cropped = flipped = 0
        with path.open("wb") as file, TarWriter(file, encoder=False, mtime=0) as tar:
            for part, (jpeg, record) in _keep_siblings_apart(pictures):
                key = f"{plain_name(plan.split)}-{record['image_id']}-v{plan.view}-{part}"
                tar.write({"__key__": key, "jpg": jpeg, "json": json.dumps(record).encode()})
                held = [ref["box_ratio"] for ref in record["refs"] for _ in ref["sentences"]]
                ratios += held
                samples += 1
                flipped += len(held) * record["flipped"]
                if [record["width"], record["height"]] != record["original_size"]:
                    cropped += len(held)
        entry = {
            "path": plan.path,
            "view": plan.view,
            "samples": samples,
            "expressions": len(ratios),
            "bytes": path.stat().st_size,
            "sha256": file_digest(path, "sha256"),
        }
        return WrittenShard(entry, np.histogram(ratios, RATIO_EDGES)[0].tolist(), cropped, flipped)

    def _samples(self, rows: list[dict[str, Any]], view: int) -> list[Sample]:
        name, image_id = rows[0]["file_name"], rows[0]["image_id"]
        data = self.photos.read(image_id)
        record = _original_record(rows, data, view)
        plain = strip_metadata(data) if is_plain_jpeg(data) else None
        if view == 0 and plain:
            return [(plain, record)]
        picture = decode_picture(data, name)
        if max(picture.size) > LONGEST_JPEG_SIDE:
            raise DataError(f"{name} has a side over {LONGEST_JPEG_SIDE:,} pixels, JPEG's limit.")
        original = np.asarray(picture)
        del picture
        if view == 0:
            return [(_encode(original, ORIGINAL_QUALITY), record)]
        rng = seeded_generator(self.seed, "view", view, image_id)
        return [
            (plain if plain and pixels is original else _encode(pixels, VIEW_QUALITY), described)
            for pixels, described in augment_sample(original, record, self.recipe, rng)
        ]


def _original_record(rows: list[dict[str, Any]], data: bytes, view: int) -> Record:
    width, height = rows[0]["width"], rows[0]["height"]
    refs: dict[tuple[str, int], Record] = {}
    for row in rows:
        x1, y1, x2, y2 = row["bbox_xyxy"]
        ref = refs.setdefault(
            (row["dataset"], row["ref_id"]),
            {
                **{key: row[key] for key in ("dataset", "ref_id", "ann_id", "category")},
                "bbox_xyxy": row["bbox_xyxy"],
                "box_ratio": (x2 - x1) * (y2 - y1) / (width * height),
                "sentences": [],
            },
        )
        ref["sentences"].append({"id": row["sentence_id"], "text": row["text"]})
    return {
        "image_id": rows[0]["image_id"],
        "file_name": rows[0]["file_name"],
        "picture_hash": hashlib.sha256(data).hexdigest()[:16],
        "view": view,
        "width": width,
        "height": height,
        "original_size": [width, height],
        "window_xyxy": [0.0, 0.0, float(width), float(height)],
        "flipped": False,
        "refs": list(refs.values()),
    }


def _encode(pixels: np.ndarray, quality: int) -> bytes:
    buffer = io.BytesIO()
    # Colour at full resolution, or a small object would take on its neighbour's.
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality, subsampling=0)
    return buffer.getvalue()


def _keep_siblings_apart(pictures: Iterable[list[Sample]]) -> Iterator[tuple[int, Sample]]:
    """Each sample with its number within its picture. Shuffle buffers are too small to do this."""
    waiting: list[tuple[int, int, Sample]] = []
    for position, samples in enumerate(pictures):
        for part, sample in enumerate(samples):
            heapq.heappush(waiting, (position + part * SIBLING_GAP, part, sample))
        while waiting and waiting[0][0] <= position:
            yield heapq.heappop(waiting)[1:]
    while waiting:
        yield heapq.heappop(waiting)[1:]
