"""Streaming whole samples, and dividing them among readers."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ..common.errors import DataError
from .files import ListedFile, Root
from .manifest import TRAIN, check_view
from .mix import Mix
from .sets import Renaming
from .tars import read_spans, sample_spans

Sample = tuple[bytes, dict[str, Any]]


def open_samples(
    shards: Root | Mix, split: str, *, view: int = 0, rank: int = 0, world_size: int = 1
) -> Iterator[Sample]:
    """This rank's whole samples, as JPEG bytes and JSON, in stored order."""
    mix = shards if isinstance(shards, Mix) else Mix(shards)
    check_view(mix.manifest, split, view)
    owned = [(s, each.renaming) for each in mix.sets_with(split) for s in each.shards(split, view)]
    sizes = [shard.entry["samples"] for shard, _ in owned]
    dropped = mix.dropped if split == TRAIN else ()
    return (
        (jpeg, record)
        for number, part in overlaps(sizes, share(range(sum(sizes)), rank, world_size))
        for jpeg, record in read_samples(*owned[number])[part]
        if record["image_id"] not in dropped
    )


def read_samples(shard: ListedFile, renaming: Renaming | None = None) -> list[Sample]:
    """The samples of one shard, checked against the manifest."""
    data, renaming = shard.read(), renaming or Renaming()
    parts = (read_spans(data, *spans) for spans in sample_spans(data))
    samples = [(jpeg, renaming.record(json.loads(text))) for jpeg, text in parts]
    expressions = sum(len(ref["sentences"]) for _, record in samples for ref in record["refs"])
    absences = sum(len(record.get("absent", ())) for _, record in samples)
    shard.check_counts(len(samples), expressions, absences)
    return samples


def share(positions: range, rank: int, world_size: int) -> range:
    """One of `world_size` runs that cover `positions` and differ in length by at most one."""
    if not 0 <= rank < world_size:
        raise DataError(f"rank is {rank}, but must be from 0 to world_size - 1 ({world_size - 1}).")
    size = len(positions)
    return positions[size * rank // world_size : size * (rank + 1) // world_size]


def overlaps(sizes: Iterable[int], positions: range) -> Iterator[tuple[int, slice]]:
    """The numbers of the shards, of these sizes, in which a run falls, with its part of each.

    Readers divide positions and not files, so there may be more readers than shards.
    """
    first = 0
    for number, size in enumerate(sizes):
        start, stop = max(positions.start - first, 0), min(positions.stop - first, size)
        if start < stop:
            yield number, slice(start, stop)
        first += size
