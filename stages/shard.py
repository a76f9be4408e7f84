"""Stage `shard`: the index and the photos become WebDataset shards, with augmented views."""

from pathlib import Path

from pipeline.augment.views import Recipe
from pipeline.index.table import read_summary
from pipeline.shards.build import build_shards
from pipeline.shards.counts import write_counts
from pipeline.shards.manifest import describe_counts
from stages.common import paths
from stages.common.building import run_building_stage
from stages.common.data_settings import UNSET_PROBABILITY, load_data_settings
from stages.common.data_workers import load_workers
from stages.common.shards import open_mix


def main() -> None:
    shards = load_data_settings().shards
    unset = UNSET_PROBABILITY if read_summary(paths.INDEX).get("crop_and_flip", True) else 0.0
    recipe = Recipe(
        crop=unset if shards.crop is None else shards.crop,
        flip=unset if shards.flip is None else shards.flip,
        jitter=shards.jitter,
        blur=shards.blur,
    )
    manifest = build_shards(
        paths.INDEX,
        paths.PHOTOS,
        paths.SHARDS,
        recipe=recipe,
        views=shards.views,
        seed=shards.seed,
        max_side=shards.max_side,
        max_megapixels=shards.max_megapixels,
        workers=load_workers(),
        shared=paths.real_workspace() != Path.cwd(),
    )
    write_counts(paths.DATA_COUNTS, manifest)
    for split, entry in manifest["splits"].items():
        print(f"{split}: {describe_counts(entry)}")


def count_ready_shards() -> None:
    mix = open_mix(load_data_settings().data)
    dropped = sum(each.source.get("dropped", {}).get("photos", 0) for each in mix.sets)
    source = {"dropped": {"photos": dropped + len(mix.dropped)}}
    write_counts(paths.DATA_COUNTS, mix.manifest | {"source": source})


if __name__ == "__main__":
    run_building_stage(main, paths.SHARDS, instead=count_ready_shards)
