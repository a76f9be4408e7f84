"""Measures time, memory and arithmetic."""

import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from model.host import Host
from model.inputs import Batch
from pipeline.common.progress import progress

Work = Callable[[], object]


def clock(device: torch.device) -> float:
    """The time once the device has finished what was queued."""
    if device.type != "cpu":
        torch.get_device_module(device).synchronize()
    return time.perf_counter()


def alternate(
    sides: Mapping[str, Work], rounds: int, device: torch.device, label: str
) -> dict[str, list[float]]:
    """Each side's seconds in each round. They take turns, so drift hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in progress(range(rounds), total=rounds, label=label, unit="rounds"):
        for name, work in sides.items():
            began = clock(device)
            work()
            seconds[name].append(clock(device) - began)
    return seconds


def spread(values: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def ratios(above: Sequence[float], below: Sequence[float]) -> dict[str, float]:
    """The spread of the ratios, each taken within one round."""
    return spread([first / second for first, second in zip(above, below, strict=True)])


def peak_gigabytes(work: Work, device: torch.device) -> float:
    """The most tensor memory that `work` holds at once, over what was held before it."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return (torch.cuda.max_memory_allocated(device) - before) / 1e9
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces itself
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recording:
        work()
    recorded: Any = recording.profiler
    events = [event for event in recorded.kineto_results.events() if event.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return max(accumulate(changes), default=0) / 1e9


@torch.no_grad()
def giga_macs(host: Host, batch: Batch) -> float:
    """Multiply-accumulates for each phrase, attention included. `host` loses its weights."""
    meta = torch.device("meta")
    with FlopCounterMode(display=False) as counter:
        host.to(meta).requires_grad_(False)(batch.to(meta))
    return counter.get_total_flops() / 2 / len(batch.owners) / 1e9


def operations(work: Work) -> int:
    """How many operators `work` dispatches, besides those that only view a tensor."""
    dispatched = []

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            dispatched.append(func)
            return func(*args, **kwargs or {})

    with Counting():
        work()
    computing = (each for each in dispatched if each.namespace == "aten" and not each.is_view)
    return sum(each is not torch.ops.aten._unsafe_view.default for each in computing)
