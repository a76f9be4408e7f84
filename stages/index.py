"""Stage `index`: builds one validated table of expressions."""

from pipeline.index.build import build_index
from pipeline.sources.common.source import load_source
from stages.common import paths
from stages.common.building import run_building_stage
from stages.common.data_settings import load_data_settings
from stages.common.data_workers import load_workers


def main() -> None:
    settings = load_data_settings()
    source = load_source(settings.located_data(), load_workers())
    labels = source.labels(paths.REFS)
    build_index(paths.INDEX, labels, source.describe(), masks=settings.shards.masks)


if __name__ == "__main__":
    run_building_stage(main, paths.INDEX)
