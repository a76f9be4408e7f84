"""Random access to one view of local shards, for a trainer that forms its own batches."""

import hashlib
import io
import json
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .files import check_counts, check_present, read_shard
from .manifest import list_shards, read_manifest

SAMPLE = np.dtype(
    [
        ("image_id", np.int64),
        ("picture_hash", "S16"),
        ("width", np.int32),
        ("height", np.int32),
        ("shard", np.int32),
        ("jpeg", np.int64, 2),  # offset and size
        ("json", np.int64, 2),
    ]
)
EXPRESSION = np.dtype(
    [
        ("sample", np.int32),
        ("ref", np.int32),
        ("sentence", np.int32),
        ("object", np.uint64),
        ("box", np.float32, 4),
    ]
)


@dataclass(frozen=True, eq=False)
class Catalog:
    """Where every sample and expression of a view lies. It holds no open file."""

    paths: tuple[Path, ...]
    samples: np.ndarray
    expressions: np.ndarray

    def load(self, sample: int) -> tuple[bytes, dict[str, Any]]:
        """The JPEG bytes and the JSON of one row of `samples`."""
        row = self.samples[sample]
        parts = []
        with self.paths[row["shard"]].open("rb") as file:
            for offset, size in (row["jpeg"], row["json"]):
                file.seek(offset)
                parts.append(file.read(size))
        return parts[0], json.loads(parts[1])


def read_catalog(root: Path, split: str, view: int) -> Catalog:
    """One pass over a view's shards, which checks each against the manifest."""
    shards = list_shards(read_manifest(root), split, view)
    check_present(root, shards)
    samples, expressions = [], []
    first_sample = 0
    for number, shard in enumerate(shards):
        shard_samples, shard_expressions = _scan(read_shard(root, shard), number)
        check_counts(root, shard, len(shard_samples), len(shard_expressions))
        shard_expressions["sample"] += first_sample
        first_sample += len(shard_samples)
        samples.append(shard_samples)
        expressions.append(shard_expressions)
    paths = tuple(Path(root).absolute() / shard["path"] for shard in shards)
    return Catalog(paths, np.concatenate(samples), np.concatenate(expressions))


def _scan(data: bytes, shard: int) -> tuple[np.ndarray, np.ndarray]:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
        spans = {member.name: (member.offset_data, member.size) for member in tar}
    samples: list[tuple[Any, ...]] = []
    expressions = []
    for name, (offset, size) in spans.items():
        if not name.endswith(".json"):
            continue
        record = json.loads(data[offset : offset + size])
        width, height = record["width"], record["height"]
        for ref_index, ref in enumerate(record["refs"]):
            x1, y1, x2, y2 = ref["bbox_xyxy"]
            box = (x1 / width, y1 / height, x2 / width, y2 / height)
            identity = _hash_object(ref)
            for sentence_index in range(len(ref["sentences"])):
                expressions.append((len(samples), ref_index, sentence_index, identity, box))
        jpeg = spans[name.removesuffix(".json") + ".jpg"]
        samples.append(
            (record["image_id"], record["picture_hash"], width, height, shard, jpeg, (offset, size))
        )
    return np.array(samples, SAMPLE), np.array(expressions, EXPRESSION)


def _hash_object(ref: dict[str, Any]) -> int:
    digest = hashlib.sha256(f"{ref['dataset']}/{ref['ref_id']}".encode()).digest()
    return int.from_bytes(digest[:8])
