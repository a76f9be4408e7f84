"""What a command costs, together with its workers."""

import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from stages.common.errors import UsageError

MEMORY_INTERVAL_SECONDS = 0.25
HEADING = f"{'step':36}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}"


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_bytes: int

    def row(self, step: str) -> str:
        return f"{step:36}{self.wall:8.1f}{self.cpu:8.1f}{self.peak_bytes / 1e6:9.0f}"


def measure(workspace: Path, *module_and_arguments: str) -> Cost:
    return measure_command(workspace, sys.executable, "-m", *module_and_arguments)


def measure_command(workspace: Path, *command: str | Path) -> Cost:
    before, began, peak = _cpu_of_children(), time.monotonic(), 0
    with subprocess.Popen(command, cwd=workspace, stdout=sys.stderr) as process:
        while process.returncode is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                family = [parent, *parent.children(recursive=True)]
                # PSS counts a page that forked workers share once.
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            with suppress(subprocess.TimeoutExpired):
                process.wait(MEMORY_INTERVAL_SECONDS)
    if process.returncode:
        raise UsageError(f"{' '.join(map(str, command))} failed.")
    return Cost(time.monotonic() - began, _cpu_of_children() - before, peak)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
