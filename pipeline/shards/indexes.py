"""The Parquet index of each view, by which training is planned before any shard has arrived.

It has a row for each sample: where the sample lies, and what is asked of it.
"""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..common.files import file_digest
from .files import ListedFile
from .generated import with_generated
from .geometry import box_in_original
from .manifest import count_views, list_shards
from .targets import Record, true_boxes
from .tars import read_spans, sample_spans

FOLDER = "indexes"
ABSENT = -1  # an absence's `ref`. Its `sentence` is a place in the record's `absent`.
QUERY = pa.struct(
    {
        "ref": pa.int32(),
        "sentence": pa.int32(),
        "object": pa.uint64(),  # a hash of its dataset and ref_id
        "box": pa.list_(pa.float32(), 4),  # the enclosing one, as fractions; NaN for an absence
        "boxes": pa.int32(),  # how many
        "box_ratio": pa.float32(),  # in the original picture, and so the same in every view
        "generated": pa.bool_(),
        "dataset": pa.string(),
        "category": pa.string(),
        "text": pa.string(),
    }
)
SCHEMA = pa.schema(
    {
        "shard": pa.string(),  # its SHA-256
        "image_id": pa.int64(),
        "picture_hash": pa.string(),
        "fingerprint": pa.string(),  # in view 0
        "width": pa.int32(),
        "height": pa.int32(),
        "original_size": pa.list_(pa.int32(), 2),
        "jpeg": pa.list_(pa.int64(), 2),  # offset and size
        "json": pa.list_(pa.int64(), 2),
        "crc": pa.uint32(),
        "queries": pa.list_(QUERY),
    }
)
COPIED = ("image_id", "picture_hash", "width", "height", "original_size")
NO_BOX = {"box": [float("nan")] * 4, "boxes": 0, "box_ratio": float("nan")}


def write_indexes(
    folder: Path, manifest: dict[str, Any], scan: Callable[[ListedFile], pa.Table] | None = None
) -> None:
    """Index the finished shards in `folder`, and list the indexes in `manifest`.

    `scan` stands in for `scan_shard`, where that has been done already.
    """
    (folder / FOLDER).mkdir(exist_ok=True)
    for split, entry in manifest["splits"].items():
        entry["indexes"] = []
        for view in range(count_views(manifest, split)):
            shards = list_shards(manifest, split, view)
            stem = f"{FOLDER}/{Path(shards[0]['path']).parent}-view{view:02d}"
            with pq.ParquetWriter(folder / stem, SCHEMA, compression="zstd") as writer:
                for shard in shards:
                    writer.write_table((scan or scan_shard)(ListedFile(folder, shard)))
            digest = file_digest(folder / stem, "sha256")
            name = f"{stem}-{digest[:12]}.parquet"
            size = (folder / stem).rename(folder / name).stat().st_size
            entry["indexes"].append({"path": name, "view": view, "bytes": size, "sha256": digest})


def read_index(index: ListedFile) -> dict[str, pa.Table]:
    """Its rows, by their shard's SHA-256. Each row group is one shard's."""
    file = pq.ParquetFile(pa.BufferReader(index.read()))
    # With threads, a process that forks later could hang.
    groups = (file.read_row_group(n, use_threads=False) for n in range(file.num_row_groups))
    return {group["shard"][0].as_py(): group for group in groups}


def scan_shard(shard: ListedFile) -> pa.Table:
    """The rows of one shard, from the shard itself."""
    data, rows = shard.read(), []
    for jpeg, text in sample_spans(data):
        places, parts = {"jpeg": jpeg, "json": text}, read_spans(data, jpeg, text)
        record = with_generated(json.loads(parts[1]))
        rows.append(
            {key: record[key] for key in COPIED}
            | {"fingerprint": None if record["view"] else record.get("fingerprint")}
            | {"shard": shard.entry["sha256"], **places, "crc": checksum(parts)}
            | {"queries": list(_queries(record))}
        )
    return pa.Table.from_pylist(rows, SCHEMA)


def checksum(parts: list[bytes]) -> int:
    """Of a sample's JPEG and JSON."""
    return zlib.crc32(parts[1], zlib.crc32(parts[0]))


def _queries(record: Record) -> Iterator[dict[str, Any]]:
    size, (full_width, full_height) = (record["width"], record["height"]), record["original_size"]
    for number, ref in enumerate(record["refs"]):
        x1, y1, x2, y2 = box_in_original(record, ref["bbox_xyxy"])
        target = _target(ref, ref["ref_id"]) | {
            "ref": number,
            "box": [edge / side for edge, side in zip(ref["bbox_xyxy"], size * 2, strict=True)],
            "boxes": len(true_boxes(ref)),
            "box_ratio": (x2 - x1) * (y2 - y1) / (full_width * full_height),
        }
        for place, sentence in enumerate(ref["sentences"]):
            yield target | {"sentence": place, "text": sentence["text"]}
    for place, absence in enumerate(record.get("absent", ())):
        own = {"ref": ABSENT, "sentence": place, "text": absence["text"]}
        yield _target(absence, f"absent/{absence['id']}") | NO_BOX | own


def _target(target: Record, name: int | str) -> dict[str, Any]:
    digest = hashlib.sha256(f"{target['dataset']}/{name}".encode()).digest()
    labels = {key: target[key] for key in ("dataset", "category")}
    return labels | {"object": int.from_bytes(digest[:8]), "generated": "kind" in target}
