"""Runs a stage that leads to the shards, unless the settings bring ready ones."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path

from stages.common.data_settings import load_data_settings
from stages.common.errors import run_stage


def run_building_stage(main: Callable[[], None], output: Path) -> None:
    @wraps(main)
    def build() -> None:
        if load_data_settings().data.brings_shards:
            output.mkdir(parents=True, exist_ok=True)  # DVC wants every output to exist.
            print("There is nothing to build, because data.source is shards.")
        else:
            main()

    run_stage(build)
