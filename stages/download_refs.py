"""Fetch or generate the annotations."""

from pathlib import Path

from pipeline.refs.build import build_refs
from stages.errors import run
from stages.settings.full import load_settings


def main() -> None:
    # The first stage checks every setting, so that a typo stops the run before any work.
    data = load_settings().data
    build_refs(
        Path("data/refs"),
        source=data.source,
        datasets=data.datasets,
        annotations=data.annotations,
        seed=data.seed,
    )


if __name__ == "__main__":
    run(main)
