"""Stops a stage when what launched it has gone: DVC dies on SIGTERM without passing it on."""

import os
import signal
import threading
import time
from contextlib import suppress
from itertools import takewhile

import psutil

WATCHED = "TOBVG_WATCHED_PIDS"
POLL_SECONDS = 0.2


def launching_processes() -> list[int]:
    """The launcher's process id and, under DVC, those of DVC and of its shell."""
    launcher = psutil.Process()
    if "DVC_STAGE" not in os.environ:  # a user's own shell may exit, as after `nohup`
        return [launcher.pid]
    parents = launcher.parents()
    shells = len(list(takewhile(_runs_the_launcher, parents)))
    return [process.pid for process in (launcher, *parents[: shells + 1])]


def stop_with_parents() -> None:
    """Raise SIGTERM in this process once its parent, or any that the launcher named, has ended."""
    named = [int(pid) for pid in os.environ.pop(WATCHED, "").split(",") if pid]
    threading.Thread(target=_watch, args=([os.getppid(), *named],), daemon=True).start()


def _runs_the_launcher(process: psutil.Process) -> bool:
    try:
        return "stages.runtime.launch" in " ".join(process.cmdline())
    except psutil.Error:
        return False


def _watch(pids: list[int]) -> None:
    with suppress(psutil.NoSuchProcess):
        parents = [psutil.Process(pid) for pid in pids]
        while all(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in parents):
            time.sleep(POLL_SECONDS)
    signal.raise_signal(signal.SIGTERM)
