"""Fetch or render the pictures that the index names."""

from pipeline.photos.build import build_photos
from stages.common import paths
from stages.common.data_settings import load_data_settings
from stages.common.errors import run
from stages.common.inputs import user_path


def main() -> None:
    data = load_data_settings().data
    build_photos(paths.PHOTOS, index=paths.INDEX, images=user_path(data.images), seed=data.seed)


if __name__ == "__main__":
    run(main)
