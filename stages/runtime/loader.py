"""Runs a reader in loader processes, and hands on its items and a user's errors as they are."""

import atexit
import multiprocessing
import os
import pickle
import signal
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from multiprocessing.reduction import ForkingPickler
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from stages.common.errors import is_user_facing

Item = TypeVar("Item")
Reader = Callable[[int, int], Iterable[Any]]


def load(
    produce: Callable[[int, int], Iterable[Item]], workers: int, device: torch.device
) -> Generator[Item, None, None]:
    """Yield from each worker's `produce(worker, workers)` in turn.

    It is never given to `Accelerator.prepare`, which would divide the data a second time.
    """
    pin = device.type == "cuda"
    if workers and multiprocessing.get_start_method() != "fork":
        # A spawned worker takes seconds to import torch, so one set serves every epoch and split.
        loader, inbox = _persistent_loader(workers, pin)
        inbox.path.write_bytes(pickle.dumps(produce))
    else:
        loader = _loader(produce, workers, pin)
    for item in loader:
        if isinstance(item, Exception):
            raise item
        yield item


def _loader(produce: Reader, workers: int, pin: bool, persistent: bool = False) -> DataLoader[Any]:
    return DataLoader(
        _Parts(produce, _exiting() if workers else None),
        batch_size=None,
        collate_fn=_unchanged,
        num_workers=workers,
        pin_memory=pin,
        persistent_workers=persistent,
    )


@dataclass(frozen=True)
class _Inbox:
    """A reader that runs whichever reader was last pickled to `path`."""

    path: Path

    def __call__(self, worker: int, workers: int) -> Iterable[Any]:
        return pickle.loads(self.path.read_bytes())(worker, workers)


@cache
def _persistent_loader(workers: int, pin: bool) -> tuple[DataLoader[Any], _Inbox]:
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    inbox = _Inbox(Path(folder.name, "reader"))
    return _loader(inbox, workers, pin, persistent=True), inbox


@cache
def _exiting() -> Event:
    event = multiprocessing.Event()
    atexit.register(event.set)
    return event


class _Parts(IterableDataset[Any]):
    def __init__(self, produce: Reader, exiting: Event | None) -> None:
        self.produce, self.exiting = produce, exiting
        self.shared_memory_is_full = False

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        if not worker:
            yield from self.produce(0, 1)
            return
        signal.signal(signal.SIGTERM, self._on_sigterm)
        try:
            yield from map(self._pickled, self.produce(worker.id, worker.num_workers))
        except Exception as error:
            if not is_user_facing(error):
                raise
            yield error  # raising it here would fold a traceback into its message

    def _on_sigterm(self, *_: object) -> None:
        # A scheduler signals every process, and the trainer needs its workers until it has saved.
        if self.exiting and self.exiting.is_set():
            os._exit(0)

    def _pickled(self, item: Any) -> "_Pickled":
        """The queue would pickle in a thread that drops an item if it fails, and the run hangs.

        It fails when /dev/shm is full, as Docker's 64 MB soon is; the tensors then go by pipe.
        """
        if not self.shared_memory_is_full:
            try:
                return _Pickled(bytes(ForkingPickler.dumps(item)))
            except (RuntimeError, OSError):
                self.shared_memory_is_full = True
        return _Pickled(pickle.dumps(item))


@dataclass(frozen=True)
class _Pickled:
    """It comes out of the queue as the item itself."""

    content: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.content,)


def _unchanged(item: Item) -> Item:
    return item
