"""Build one validated table of expressions."""

from pipeline.index.build import build_index
from stages.common import paths
from stages.common.data_settings import load_data_settings
from stages.common.errors import run
from stages.common.inputs import user_path


def main() -> None:
    data = load_data_settings().data
    build_index(paths.INDEX, refs=paths.REFS, images=user_path(data.images), seed=data.seed)


if __name__ == "__main__":
    run(main)
