"""Sets up Accelerate for a stage, on however many processes the user launched."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch
from accelerate import Accelerator, PartialState

from model.ops.precision import resolve_precision, without_cudnn_attention
from pipeline.common.parallel import count_cores
from stages.runtime.configuration import SHARDED, sharded_error
from stages.runtime.devices import check_gpu_is_usable, cpu_requested
from stages.runtime.launch import USE_ALL_CORES
from stages.runtime.memory import SCORING_ADVICE, advising_on_memory

# On a CPU, loader processes would only take cores from the model; on a Mac, its memory.
MAX_WORKERS = {"cpu": 0, "mps": 2}
MAX_GPU_WORKERS = 8


@contextmanager
def accelerated(
    precision: str, memory_advice: str = SCORING_ADVICE
) -> Iterator[tuple[Accelerator, str]]:
    """Yield the accelerator and the precision in force."""
    check_gpu_is_usable()
    on_cpu = cpu_requested()
    precision = precision_in_force(precision, PartialState(cpu=on_cpu).device)
    accelerator = Accelerator(cpu=on_cpu, mixed_precision=precision.replace("fp32", "no"))
    if (kind := accelerator.distributed_type.value.lower()) in SHARDED:
        raise sharded_error(kind)
    alone_on_a_cpu = accelerator.device.type == "cpu" and accelerator.num_processes == 1
    if alone_on_a_cpu and os.environ.get(USE_ALL_CORES):
        torch.set_num_threads(min(count_cores(), psutil.cpu_count(logical=False) or 1))
    with advising_on_memory(memory_advice), without_cudnn_attention():
        yield accelerator, precision
    accelerator.end_training()


def precision_in_force(precision: str, device: torch.device) -> str:
    configured = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    if precision == "auto" and configured != "no":
        precision = configured
    return resolve_precision(precision, device)


def count_workers(wanted: int | None, device: torch.device) -> int:
    """Loader processes for this process."""
    if wanted is not None:
        return wanted
    cores = count_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(MAX_WORKERS.get(device.type, MAX_GPU_WORKERS), cores)
