"""Random access to one view of a split, for a trainer that forms its own batches."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..common.errors import DataError
from ..common.masks import MASK_KEYS
from .files import ListedFile
from .generated import with_generated
from .indexes import ABSENT, checksum, read_index, scan_shard
from .sets import ShardSet

# `set`, `shard`, `sample` and `label` are places in the catalog. indexes.py explains the rest.
SAMPLE = np.dtype(
    [
        ("image_id", np.int64),
        ("picture_hash", "S16"),
        ("width", np.int32),
        ("height", np.int32),
        ("original_size", np.int32, 2),
        ("set", np.int32),
        ("shard", np.int32),
        ("jpeg", np.int64, 2),
        ("json", np.int64, 2),
        ("crc", np.uint32),
    ]
)
EXPRESSION = np.dtype(
    [
        ("sample", np.int32),
        ("label", np.int32),
        ("ref", np.int32),
        ("sentence", np.int32),
        ("object", np.uint64),
        ("box", np.float32, 4),
        ("boxes", np.int32),
        ("box_ratio", np.float32),
        ("generated", bool),
    ]
)
LABELS = ["dataset", "category", "text"]


@dataclass(frozen=True, eq=False)
class Catalog:
    """Where every sample and expression of a view lies. It holds no open file."""

    sets: Sequence[ShardSet]
    shards: Sequence[ListedFile]
    samples: np.ndarray
    expressions: np.ndarray  # those that have a box
    absences: np.ndarray
    generated: bool = False  # what was written from class boxes counts among them
    labels: pa.Table = field(default=None)
    fingerprints: pa.ChunkedArray = field(default=None)  # by sample, where view 0 stores them

    @cached_property
    def queries(self) -> np.ndarray:
        """The expressions and then the absences."""
        return np.concatenate([self.expressions, self.absences])

    def label(self, name: str, queries: np.ndarray) -> pa.ChunkedArray:
        """One of LABELS, for these entries of `queries`."""
        return self.labels[name].take(queries["label"])

    def samples_of(self, rows: np.ndarray, name: str) -> np.ndarray:
        """A field of `samples`, for each of these rows of `queries`."""
        return np.asarray(self.samples[name][self.queries["sample"][rows]])

    def load(self, sample: int) -> tuple[bytes, dict[str, Any]]:
        """The JPEG bytes and the JSON of one row of `samples`."""
        row = self.samples[sample]
        shard, spans = self.shards[row["shard"]], [row["jpeg"].tolist(), row["json"].tolist()]
        parts = shard.read_at_hand(spans)
        if not parts or checksum(parts) != row["crc"]:
            whole = shard.read()  # which fetches it, or says what is wrong with it
            parts = [whole[offset : offset + size] for offset, size in spans]
            if checksum(parts) != row["crc"]:
                raise DataError(f"{shard} is not as its index says. Build the shards again.")
        record = self.sets[row["set"]].renaming.record(json.loads(parts[1]))
        return parts[0], with_generated(record) if self.generated else record

    def load_queries(self, rows: np.ndarray) -> tuple[bytes, dict[str, Any]]:
        """The one sample that holds these rows of `queries`, with only their sentences.

        Masks are dropped, or an online view would move them for nothing.
        """
        queries = self.queries[rows]
        jpeg, record = self.load(queries["sample"][0])
        refs, absent = record["refs"], record.pop("absent", [])
        record["refs"] = []
        for number in sorted(set(queries["ref"].tolist())):
            chosen = queries["sentence"][queries["ref"] == number]
            if number == ABSENT:
                record["absent"] = [absent[n] for n in chosen]
            else:
                ref = {key: value for key, value in refs[number].items() if key not in MASK_KEYS}
                record["refs"].append({**ref, "sentences": [ref["sentences"][n] for n in chosen]})
        return jpeg, record


def make_catalog(
    sets: Sequence[ShardSet],
    split: str,
    view: int = 0,
    generated: bool = False,
    without: Collection[int] = (),
) -> Catalog:
    """From the indexes of the sets that have the split, less the labels of the ids `without`."""
    shards, owners, tables = [], [], []
    for number, each in enumerate(sets):
        if split not in each.splits:
            continue
        indexed = {k: v for file in each.indexes(split, view) for k, v in read_index(file).items()}
        for shard in each.shards(split, view):
            shards.append(shard)
            owners.append(number)
            tables.append(indexed.get(shard.entry["sha256"]) or scan_shard(shard))
    table = pa.concat_tables(tables)
    samples = _as_records(table, SAMPLE)
    samples["shard"] = np.repeat(range(len(tables)), [len(each) for each in tables])
    samples["set"] = np.array(owners)[samples["shard"]]
    flat = pa.Table.from_struct_array(pc.list_flatten(table["queries"]))
    queries = _as_records(flat, EXPRESSION)
    queries["label"] = np.arange(len(queries))
    queries["sample"] = _as_array(pc.list_parent_indices(table["queries"]))
    _check_counts(shards, samples, queries[~queries["generated"]])
    labels = flat.select(LABELS)
    for number in set(owners) - {0}:
        labels = _rename(number, sets[number], samples, queries, labels)
    dropped = np.isin(samples["image_id"], list(without))[queries["sample"]]
    queries = queries[(generated | ~queries["generated"]) & ~dropped]
    absent = queries["ref"] == ABSENT
    kept = (queries[~absent], queries[absent])
    return Catalog(sets, shards, samples, *kept, generated, labels, table["fingerprint"])


def _as_records(table: pa.Table, kind: np.dtype) -> np.ndarray:
    records = np.zeros(len(table), kind)
    for name in set(kind.names or ()) & set(table.column_names) - {"shard"}:
        values = pc.list_flatten(table[name]) if kind[name].shape else table[name]
        records[name] = _as_array(values).reshape(records[name].shape)
    return records


def _as_array(values: pa.ChunkedArray) -> np.ndarray:
    """`to_numpy` would import pandas, which takes longer than all the rest."""
    if pa.types.is_string(values.type):
        return np.array(values.to_pylist())
    values = values.cast(pa.uint8()) if pa.types.is_boolean(values.type) else values
    return np.from_dlpack(values.combine_chunks())


def _check_counts(shards: list[ListedFile], samples: np.ndarray, labelled: np.ndarray) -> None:
    absent, places = labelled["ref"] == ABSENT, samples["shard"][labelled["sample"]]
    counted = (samples["shard"], places[~absent], places[absent])
    counts = (np.bincount(each, minlength=len(shards)).tolist() for each in counted)
    for shard, *own in zip(shards, *counts, strict=True):
        shard.check_counts(*own)


def _rename(
    number: int, own: ShardSet, samples: np.ndarray, queries: np.ndarray, labels: pa.Table
) -> pa.Table:
    """Applies a set's renaming to its part of the arrays, and returns the labels."""
    is_own, ids = samples["set"] == number, own.renaming.image_ids
    samples["image_id"][is_own] = [ids.get(n, n) for n in samples["image_id"][is_own].tolist()]
    is_own = is_own[queries["sample"]]
    queries["object"][is_own] += np.uint64(number)
    datasets = labels["dataset"]
    for old, new in own.renaming.datasets.items():
        datasets = pc.if_else(pc.and_(pc.equal(labels["dataset"], old), is_own), new, datasets)
    return labels.set_column(LABELS.index("dataset"), "dataset", datasets)
