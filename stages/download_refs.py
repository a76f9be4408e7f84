"""Stage `download_refs`: fetches or generates the source's annotations."""

from pipeline.sources.common.source import build_refs, load_source
from stages.common import paths
from stages.common.building import run_building_stage
from stages.common.data_settings import load_data_settings


def main() -> None:
    source = load_source(load_data_settings().located_data())
    build_refs(paths.REFS, source)


if __name__ == "__main__":
    run_building_stage(main, paths.REFS)
