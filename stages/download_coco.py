"""Stage `download_coco`: gathers the pictures that the index names, from any source."""

from pipeline.photos.build import build_photos
from pipeline.sources.common.source import load_source
from stages.common import paths
from stages.common.building import run_building_stage
from stages.common.data_settings import load_data_settings
from stages.common.data_workers import load_workers


def main() -> None:
    source = load_source(load_data_settings().located_data())
    with source.origin(paths.REFS) as origin:
        build_photos(paths.PHOTOS, paths.INDEX, origin, load_workers())


if __name__ == "__main__":
    run_building_stage(main, paths.PHOTOS)
