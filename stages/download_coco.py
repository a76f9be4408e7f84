"""Fetch or render the pictures that the index names."""

from pathlib import Path

from pipeline.photos.build import build_photos
from stages.errors import run
from stages.settings.data import load_data_settings


def main() -> None:
    data = load_data_settings().data
    build_photos(Path("data/images"), index=Path("data/index"), images=data.images, seed=data.seed)


if __name__ == "__main__":
    run(main)
