"""The dataset that `open_shards` returns."""

import ctypes
import multiprocessing.context
import multiprocessing.sharedctypes
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError
from webdataset.pytorch import IterableDataset  # torch's, or a stand-in where there is no torch

from ..common.errors import DataError
from ..common.schema import describe_faults
from .cache import ShardCache
from .filters import Filter
from .manifest import TRAIN, check_view
from .mix import Mix, Roots
from .passes import Passes
from .stream import share


class ExpressionStream(IterableDataset):
    """One pass over a split each time it is iterated. `open_shards` explains the arguments."""

    def __init__(
        self,
        root: Roots,
        split: str,
        *,
        view: int | None,
        shuffle: bool | None,
        seed: int,
        epoch: int,
        rank: int | None,
        world_size: int | None,
        equal_ranks: bool | None,
        all_boxes: bool,
        generated: bool,
        wanted: Mapping[str, Any],
        small_boxes: float,
        cache_gb: float,
    ) -> None:
        if (rank is None) != (world_size is None):
            raise DataError("Give both rank and world_size, or neither.")
        if not 0 <= small_boxes <= 1:
            raise DataError(f"small_boxes is {small_boxes}, but must be from 0 to 1.")
        try:
            chosen = Filter.model_validate(dict(wanted))
        except ValidationError as error:
            raise DataError("\n".join(describe_faults(Filter, error, "filter"))) from None
        mix = Mix(root, ShardCache(cache_gb) if cache_gb else None)
        check_view(mix.manifest, split, view or 0)
        shuffle = split == TRAIN if shuffle is None else shuffle
        generated = generated or bool(chosen.generated)
        self.manifest, self.split, self.equal_ranks = mix.manifest, split, equal_ranks
        self._passes = Passes(
            mix, split, view, shuffle, seed, all_boxes, generated, chosen, small_boxes
        )
        self._total = self._passes.count(epoch)
        self._place = None if rank is None or world_size is None else (rank, world_size)
        self._parents_group: tuple[int, int] | None = None
        # In shared memory, so that set_epoch reaches a DataLoader's persistent workers.
        self._epoch = multiprocessing.sharedctypes.RawValue(ctypes.c_int64, epoch)
        self._progress: dict[str, int] | None = None  # of the latest pass
        self._to_resume: str | None = None  # the stream that a loaded state is of
        self._rank_positions()

    def set_epoch(self, epoch: int) -> None:
        """Choose the order, and unless `view` was given the view, of the passes that follow."""
        self._epoch.value = epoch
        if self._progress and self._progress["epoch"] != epoch:
            self._progress = self._to_resume = None

    def state_dict(self) -> dict[str, Any]:
        """How far this process has come. Each of a loader's workers has its own."""
        progress = self._progress or {"epoch": self._epoch.value, "yielded": 0}
        return progress | {"stream": self._identity()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass is the rest of that one. It reads no shard that was finished."""
        self._check_is_ours(state["stream"])
        self._progress = {key: state[key] for key in ("epoch", "yielded")}
        self._to_resume = state["stream"]

    def __len__(self) -> int:
        """The number of expressions that this rank gets, over all of its workers."""
        return len(self._rank_positions())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if self._progress and self._to_resume:
            self._check_is_ours(self._to_resume)  # A plain DataLoader copies it to its workers.
        else:
            self._progress = {"epoch": self._epoch.value, "yielded": 0}
        self._to_resume = None
        return self._counted(self._progress)

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask, and only it can take shared memory along.
        state = {**self.__dict__, "_parents_group": _process_group() or self._parents_group}
        if multiprocessing.context.get_spawning_popen() is None:
            state["_epoch"] = self._epoch.value
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if isinstance(state["_epoch"], int):
            self._epoch = multiprocessing.sharedctypes.RawValue(ctypes.c_int64, state["_epoch"])

    def _counted(self, progress: dict[str, int]) -> Iterator[dict[str, Any]]:
        positions = self._positions()[progress["yielded"] :]
        for sample in self._passes.read(progress["epoch"], positions):
            progress["yielded"] += 1
            yield sample

    def _identity(self) -> str:
        positions = self._positions()
        return f"{self._passes.digest()}, expressions {positions.start} to {positions.stop}"

    def _check_is_ours(self, identity: str) -> None:
        if identity != self._identity():
            raise DataError(
                "This state is of other shards or arguments, or of another rank or worker. With "
                "workers, save and load the state of torchdata's StatefulDataLoader."
            )

    def _positions(self) -> range:
        return share(self._rank_positions(), *_loader_worker())

    def _rank_positions(self) -> range:
        group = _process_group() or self._parents_group
        rank, world_size = self._place or group or (0, 1)
        equal = group and self.split == TRAIN if self.equal_ranks is None else self.equal_ranks
        spare = self._total % world_size if equal and world_size > 0 else 0
        return share(range(self._total - spare), rank, world_size)


def _process_group() -> tuple[int, int] | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def _loader_worker() -> tuple[int, int]:
    data = sys.modules.get("torch.utils.data")
    worker = data.get_worker_info() if data else None
    return (worker.id, worker.num_workers) if worker else (0, 1)
