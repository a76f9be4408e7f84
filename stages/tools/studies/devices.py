"""Divides this machine's GPUs, or its cores, among a study's jobs."""

import os

import psutil

from stages.common.errors import UsageError
from stages.presets.library import Size


def job_environments(jobs: int, size: Size) -> list[dict[str, str]]:
    """The variables that confine each job to its share."""
    if jobs == 1:
        return [{}]
    gpus = _visible_gpus()
    if not gpus:
        threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, _cores() // jobs))
        return [{"OMP_NUM_THREADS": threads}] * jobs
    if jobs > len(gpus) and size == "full":
        raise UsageError(
            f"--jobs {jobs} is more than the {len(gpus)} visible GPU(s), "
            "and a full-size run needs one of its own"
        )
    # Equal shares, because a checkpoint is resumed only on as many processes as wrote it.
    share = max(1, len(gpus) // jobs)
    starts = (job * share % len(gpus) for job in range(jobs))
    return [{"CUDA_VISIBLE_DEVICES": ",".join(gpus[start : start + share])} for start in starts]


def _visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them, which may be by UUID."""
    import torch  # slow to import, and one job does without

    on_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")
    count = 0 if on_cpu else torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (
        [name.strip() for name in named.split(",")][:count] if named else [*map(str, range(count))]
    )


def _cores() -> int:
    physical = psutil.cpu_count(logical=False) or 1
    return (
        min(physical, len(os.sched_getaffinity(0)))
        if hasattr(os, "sched_getaffinity")
        else physical
    )
