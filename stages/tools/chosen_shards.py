"""A command's `--shards`, which by default are the workspace's."""

from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.shards.mix import Mix


def add_shards_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--shards", metavar="DIR", help="a folder or a URL (default: those of params.yaml)"
    )


def chosen_shards(option: str | None = None) -> "Mix":
    from pipeline.common.data_config import READY_SHARDS
    from pipeline.shards.cache import DEFAULT_GB, ShardCache
    from pipeline.shards.files import is_url
    from pipeline.shards.mix import Mix
    from stages.common.data_settings import load_data_settings
    from stages.common.params import PARAMS, flatten, read_yaml
    from stages.common.paths import SHARDS
    from stages.common.shards import check_built, open_mix

    values = flatten(read_yaml(PARAMS)) if PARAMS.is_file() else {}
    cache_gb = values.get("run.cache_gb", DEFAULT_GB)
    if option is None and values.get("data.source") == READY_SHARDS:
        return open_mix(load_data_settings().data, cache_gb)
    if not is_url(root := option or str(SHARDS)):
        check_built(Path(root))
    return Mix(root, ShardCache(cache_gb))
