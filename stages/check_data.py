"""Stage `check_data`: stops at a bad data setting or a full disk, before any output is replaced."""

from pathlib import Path

from pipeline.sources.common.footprint import (
    Footprint,
    Need,
    check_free_space,
    show_bytes,
    size_on_disk,
)
from pipeline.sources.common.source import load_source
from pipeline.transfer.cache import cache_folder
from stages.common import paths
from stages.common.data_settings import load_data_settings
from stages.common.errors import run
from stages.common.inputs import link_inputs
from stages.common.shard_settings import Shards

# An output of this share of its estimate is taken to be whole, and to be kept or replaced in place.
WHOLE_SHARE = 0.25


def main() -> None:
    settings = load_data_settings()
    data = settings.data
    link_inputs({"data.annotations": data.annotations, "data.images": data.images}, "data-probe")
    if footprint := load_source(settings.located_data()).footprint():
        check_space(footprint, settings.shards)


def check_space(footprint: Footprint, shards: Shards) -> None:
    outputs = [
        Need("annotations", paths.REFS, footprint.annotations),
        Need("photos", paths.PHOTOS, footprint.photo_store()),
        Need("shards", paths.SHARDS, footprint.shards(shards.views, shards.max_side)),
    ]
    missing = [need._replace(size=_still_to_write(need.folder, need.size)) for need in outputs]
    # With its outputs in place a rerun fetches nothing, even if the cache has been emptied.
    download = footprint.download if any(need.size for need in missing[:2]) else 0
    fetched = (
        f"fetches {show_bytes(download)} into {cache_folder()}" if download else "fetches nothing"
    )
    stored = ", ".join(f"{need.what} {show_bytes(need.size)}" for need in outputs)
    new = show_bytes(sum(need.size for need in missing))
    print(f"By estimate, the data {fetched} and stores {stored}, of which {new} is new.")
    check_free_space([Need("downloads", cache_folder(), download), *missing])


def _still_to_write(output: Path, estimate: int) -> int:
    # An experiment in a temporary folder links the workspace's outputs from DVC's cache.
    present = max(size_on_disk(output), size_on_disk(paths.real_workspace() / output))
    return 0 if present >= WHOLE_SHARE * estimate else estimate - present


if __name__ == "__main__":
    run(main)
