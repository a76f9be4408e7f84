"""Stage `shard`: the index and the photos become WebDataset shards, with augmented views."""

from pipeline.augment.views import Recipe
from pipeline.shards.build import build_shards
from stages.common import paths
from stages.common.data_settings import load_data_settings
from stages.common.errors import run


def main() -> None:
    settings = load_data_settings()
    recipe = Recipe(
        crop=settings.crop_probability,
        flip=settings.flip_probability,
        jitter=settings.shards.jitter,
        blur=settings.shards.blur,
    )
    manifest = build_shards(
        paths.INDEX,
        paths.PHOTOS,
        paths.SHARDS,
        recipe=recipe,
        views=settings.shards.views,
        seed=settings.shards.seed,
    )
    for split, entry in manifest["splits"].items():
        print(f"{split}: {entry['images']:,} pictures, {entry['expressions']:,} expressions")


if __name__ == "__main__":
    run(main)
