"""Stage `shard`: the index and the photos become WebDataset shards, with augmented views."""

from pathlib import Path

from pipeline.augment.views import Recipe
from pipeline.shards.build import build_shards
from stages.errors import run
from stages.settings.data import load_data_settings


def main() -> None:
    settings = load_data_settings()
    recipe = Recipe(
        crop=settings.crop_probability,
        flip=settings.flip_probability,
        jitter=settings.shards.jitter,
        blur=settings.shards.blur,
    )
    manifest = build_shards(
        Path("data/index"),
        Path("data/images"),
        Path("data/shards"),
        recipe=recipe,
        views=settings.shards.views,
        seed=settings.shards.seed,
    )
    for split, entry in manifest["splits"].items():
        print(f"{split}: {entry['images']:,} pictures, {entry['expressions']:,} expressions")


if __name__ == "__main__":
    run(main)
