"""Runs a stage that leads to the shards, unless the settings bring ready ones."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path

from stages.common.data_settings import load_data_settings
from stages.common.errors import run_stage

NOTHING_TO_BUILD = "There is nothing to build, because data.source is shards."


def run_building_stage(
    main: Callable[[], None], output: Path, instead: Callable[[], None] = lambda: None
) -> None:
    @wraps(main)
    def build() -> None:
        if load_data_settings().data.brings_shards:
            output.mkdir(parents=True, exist_ok=True)
            if not any(output.iterdir()):  # DVC wants every output to hold a file.
                (output / "unused.txt").write_text(NOTHING_TO_BUILD + "\n")
            instead()
            print(NOTHING_TO_BUILD)
        else:
            main()

    run_stage(build)
