"""Sets up Accelerate for a stage, on however many processes the user launched."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch
from accelerate import Accelerator, PartialState
from accelerate.utils import DistributedType

from model.precision import resolve_precision
from stages.common.errors import UsageError

SHARDED = (DistributedType.FSDP, DistributedType.DEEPSPEED, DistributedType.MEGATRON_LM)
MAX_WORKERS = 8


@contextmanager
def accelerated(precision: str) -> Iterator[tuple[Accelerator, str]]:
    """Yield the accelerator and the precision in force."""
    configured = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    if precision == "auto" and configured != "no":
        precision = configured
    on_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")
    precision = resolve_precision(precision, PartialState(cpu=on_cpu).device)
    accelerator = Accelerator(cpu=on_cpu, mixed_precision=precision.replace("fp32", "no"))
    if accelerator.distributed_type in SHARDED:
        raise UsageError(
            f"Accelerate is configured for {accelerator.distributed_type.value}; "
            "tobvg keeps whole weights in each process, so choose plain multi-GPU"
        )
    alone_on_a_cpu = accelerator.device.type == "cpu" and accelerator.num_processes == 1
    if alone_on_a_cpu and os.environ.get("TOBVG_THREADS") == "":  # see dvc.yaml
        torch.set_num_threads(min(_usable_cores(), psutil.cpu_count(logical=False) or 1))
    yield accelerator, precision
    accelerator.end_training()


def count_workers(wanted: int | None, device: torch.device) -> int:
    """Loader processes for this process. On a CPU they would only take cores from the model."""
    if wanted is not None:
        return wanted
    if device.type == "cpu":
        return 0
    return min(MAX_WORKERS, _usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
