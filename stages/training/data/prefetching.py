"""Fetches and checks an epoch's shards ahead of the steps that read them."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from pipeline.shards.catalog import Catalog
from pipeline.shards.files import ListedFile

Item = TypeVar("Item")
THREADS = 4  # each holds a whole shard
# Of each set: the window in use, the next, and the last, which a step may straddle.
WINDOWS_HELD = 3


def with_checked_shards(
    batches: Iterator[Item], catalog: Catalog, rows: np.ndarray, steps: np.ndarray, window: int
) -> Generator[Item, None, None]:
    """Yields each batch once the shards that it reads are whole, sound and on this disk.

    `rows` are the catalog's queries that the batches hold, and `steps` says in which, from 0.
    """
    shards = catalog.samples_of(rows, "shard")
    first, last = np.full(len(catalog.shards), len(rows)), np.full(len(catalog.shards), -1)
    np.minimum.at(first, shards, steps)
    np.maximum.at(last, shards, steps)
    used = np.flatnonzero(last >= 0)
    used = used[np.argsort(first[used], kind="stable")]
    owners = catalog.samples["set"][np.searchsorted(catalog.samples["shard"], used)]
    queues = [used[owners == number] for number in np.unique(owners)]
    checks: dict[int, Future[None]] = {}
    pool = ThreadPoolExecutor(THREADS)

    def request(step: int, ahead: int) -> Sequence[int]:
        ends = (np.searchsorted(first[queue], step, "right") + ahead for queue in queues)
        wanted = np.concatenate([queue[:end] for queue, end in zip(queues, ends, strict=True)])
        wanted = wanted[last[wanted] >= step]
        for shard in wanted.tolist():
            catalog.shards[shard].keep()  # so that the cache makes room from finished ones
        for shard in wanted.tolist():
            if shard not in checks:
                checks[shard] = pool.submit(_check, catalog.shards[shard])
        return list(wanted[first[wanted] <= step].tolist())

    try:
        needs_more = set(first[used].tolist())
        for step in range(last.max() + 1):
            if step in needs_more:
                for shard in request(step, ahead=0):
                    checks[shard].result()
            batch = next(batches)
            # Only now, since the first batch forks the loader's workers, and no thread may be busy.
            if step in needs_more:
                request(step, ahead=window)
            yield batch
        yield from batches
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _check(shard: ListedFile) -> None:
    shard.read()
