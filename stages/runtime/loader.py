"""A DataLoader that passes on a user's error as it is, and lets SIGTERM save first."""

import signal
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, Generic, TypeVar

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from stages.common.errors import is_user_facing

Item = TypeVar("Item")
GRACE_SECONDS = 60


class _Parts(IterableDataset[Any], Generic[Item]):
    def __init__(self, produce: Callable[[int, int], Iterable[Item]]) -> None:
        self.produce = produce

    def __iter__(self) -> Iterator[Item | Exception]:
        worker = get_worker_info()
        if worker:
            # A scheduler signals every process, and the trainer needs this one until it has saved.
            signal.signal(signal.SIGTERM, lambda *_: signal.alarm(GRACE_SECONDS))
        try:
            yield from self.produce(*((worker.id, worker.num_workers) if worker else (0, 1)))
        except Exception as error:
            if not is_user_facing(error):
                raise
            yield error  # raising it here would fold a traceback into its message


def load(
    produce: Callable[[int, int], Iterable[Item]], workers: int, device: torch.device
) -> Generator[Item, None, None]:
    """Yield from each worker's `produce(worker, workers)` in turn.

    It is never given to `Accelerator.prepare`, which would divide the data a second time.
    """
    loader = DataLoader(
        _Parts(produce),
        batch_size=None,
        collate_fn=_unchanged,
        num_workers=workers,
        pin_memory=device.type == "cuda",
    )
    for item in loader:
        if isinstance(item, Exception):
            raise item
        yield item


def _unchanged(item: Item) -> Item:
    return item
