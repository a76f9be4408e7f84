"""Fetch or generate the annotations."""

from pipeline.sources.refs.build import build_refs
from stages.common import paths
from stages.common.data_settings import load_data_settings
from stages.common.errors import run
from stages.common.inputs import user_path


def main() -> None:
    data = load_data_settings().data
    build_refs(
        paths.REFS,
        source=data.source,
        datasets=data.datasets,
        annotations=user_path(data.annotations),
        seed=data.seed,
    )


if __name__ == "__main__":
    run(main)
