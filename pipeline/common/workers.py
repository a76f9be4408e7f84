"""Where the data stages do their work on each picture, and where they keep it for a rerun."""

import gc
import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import TypeVar

import cv2

from .cluster import open_cluster
from .errors import DataError
from .parallel import Item, Result, count_cores, map_in_order

Note = TypeVar("Note")
CALLS_PER_WORKER = 3  # under way at a time, so that none waits for its next


@dataclass(frozen=True)
class Workers:
    """None of these changes a result."""

    cluster: str | None = None  # a Dask scheduler's address; None is this machine
    reuse: Path | None = None  # the folder of earlier runs' work; None keeps nothing
    processes: int | None = None  # on this machine; None is one for each core

    def map(
        self, function: Callable[[Item], Result], calls: Iterable[tuple[Note, Item]], most: int
    ) -> Generator[tuple[Note, Result], None, None]:
        """Each call's note, which stays here, with its result, in order.

        A call may be made twice. This machine starts at `most` so many processes.
        """
        notes: deque[Note] = deque()

        def items() -> Iterator[Item]:
            for note, item in calls:
                notes.append(note)
                yield item

        cv2.setNumThreads(0)  # Its own threads would only compete with the workers.
        count = min(self.processes or count_cores(), most)
        if count <= 1 and not self.cluster:
            yield from ((note, function(item)) for note, item in calls)
            return
        with open_cluster(self.cluster) if self.cluster else _open_pool(count) as (executor, size):
            results = map_in_order(executor, function, items(), lambda: CALLS_PER_WORKER * size())
            yield from ((notes.popleft(), result) for result in results)


LOCAL = Workers()


@contextmanager
def _open_pool(count: int) -> Iterator[tuple[Executor, Callable[[], int]]]:
    pool = ProcessPoolExecutor(count, initializer=_start_process)
    try:
        pool.submit(int).result()  # which forks now, before the caller starts any thread
        yield pool, lambda: count
    except BrokenProcessPool as error:
        raise DataError("A worker process was killed, perhaps for memory.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_process() -> None:
    gc.freeze()  # or collecting would copy every page of the parent's
    cv2.setNumThreads(0)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel])
    os._exit(1)
