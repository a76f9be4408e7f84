"""Build one validated table of expressions."""

from pathlib import Path

from pipeline.index.build import build_index
from stages.errors import run
from stages.settings.data import load_data_settings


def main() -> None:
    data = load_data_settings().data
    build_index(Path("data/index"), refs=Path("data/refs"), images=data.images, seed=data.seed)


if __name__ == "__main__":
    run(main)
