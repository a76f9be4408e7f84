"""What the data stages will fetch and store."""

from pathlib import Path
from typing import NamedTuple

from pipeline.common.disk import Need, size_on_disk
from pipeline.common.user_cache import cache_folder
from pipeline.sources.common.footprint import Footprint
from pipeline.sources.common.source import load_source
from stages.common import paths
from stages.common.data_settings import DataSettings

# An output of this share of its estimate is taken to be whole, and to be kept or replaced in place.
WHOLE_SHARE = 0.25


class DataSpace(NamedTuple):
    footprint: Footprint
    download: Need
    outputs: list[Need]
    missing: list[Need]  # what is still to be written of each output


def estimate_data_space(settings: DataSettings) -> DataSpace | None:
    """None for a source that gives no estimate."""
    if settings.data.brings_shards:
        return None
    footprint, shards = load_source(settings.located_data()).footprint(), settings.shards
    if footprint is None:
        return None
    outputs = [
        Need("annotations", paths.REFS, footprint.annotations),
        Need("photos", paths.PHOTOS, footprint.photo_store()),
        Need("shards", paths.SHARDS, footprint.shards(shards.views, shards.max_side)),
    ]
    missing = [need._replace(size=_still_to_write(need.folder, need.size)) for need in outputs]
    # With its outputs in place a rerun fetches nothing, even if the cache has been emptied.
    download = footprint.download if any(need.size for need in missing[:2]) else 0
    return DataSpace(footprint, Need("downloads", cache_folder(), download), outputs, missing)


def _still_to_write(output: Path, estimate: int) -> int:
    # An experiment in a temporary folder links the workspace's outputs from DVC's cache.
    present = max(map(size_on_disk, {output.absolute(), paths.real_workspace() / output}))
    return 0 if present >= WHOLE_SHARE * estimate else estimate - present
