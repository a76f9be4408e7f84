"""Runs a stage in this process, or on one process for each GPU. `launch.py` starts it."""

import importlib
import os
import sys

from stages.common.errors import run
from stages.common.importing import without_collecting
from stages.runtime.parents import stop_with_parents

WORKER = "--worker"


def main(stage: str, *flags: str) -> None:
    stop_with_parents()
    if WORKER not in flags:
        with without_collecting():  # This is slow, so the watch begins first.
            from stages.runtime.configuration import Launch

        launch = Launch("stages.runtime.start", stage, WORKER)
        if not launch.is_one_process:
            launch.start_processes()
            return
        os.environ.update(launch.environment())
    with without_collecting():
        module = importlib.import_module(stage)
    module.main()


if __name__ == "__main__":
    run(lambda: main(*sys.argv[1:]))
