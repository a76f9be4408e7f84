"""Map over an executor in order, holding only a few results at a time."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_cores() -> int:
    """Those that this process may use, which under a scheduler are not all the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


# Pillow decodes without the GIL. Each thread holds a whole picture, which bounds their number.
DECODING_THREADS = min(4, count_cores())


def map_in_order(
    executor: Executor,
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: Callable[[], int],
) -> Generator[Result, None, None]:
    """`ahead` says how many calls may be under way, which grows as a cluster does."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(executor.submit(function, item))
        if len(pending) >= ahead():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield from map_in_order(pool, function, items, lambda: 4 * threads)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
