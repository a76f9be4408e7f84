"""Painted pictures with a detector's labels: a class name for each box."""

import csv
import random

from PIL import Image, ImageDraw

from pipeline.augment.views import Recipe
from pipeline.index.build import build_index
from pipeline.photos.build import build_photos
from pipeline.shards.build import build_shards
from pipeline.sources.common.source import build_refs, load_source
from stages.common.data_settings import FullDataConfig

COLOURS = {"ship": "red", "storage tank": "blue", "bridge": "green"}
SIDE = 96


def scenes(count, seed=0):
    """Each is a list of a name and a box, on a grid of 3 x 3 places."""
    rng = random.Random(seed)
    for _ in range(count):
        names, things = rng.sample(sorted(COLOURS), 2), []
        for place in rng.sample(range(9), rng.randint(2, 5)):
            x, y = (32 * n + rng.randint(1, 5) for n in divmod(place, 3))
            side = rng.randint(16, 26)
            things.append((rng.choice(names), (x, y, x + side, y + side)))
        yield things


def write_set(folder, pictures, held_out=0, rename=lambda number, name: name):
    """`rename` gives each label's text, or None to leave it out."""
    (folder / "photos").mkdir(parents=True)
    rows = []
    for number, things in enumerate(pictures):
        picture = Image.new("RGB", (SIDE, SIDE), (200 + number % 50, 220, 200 + number // 50))
        split = ("val", "test")[number % 2] if number < held_out else "train"
        for name, (x1, y1, x2, y2) in things:
            ImageDraw.Draw(picture).rectangle((x1, y1, x2 - 1, y2 - 1), COLOURS[name])
            if text := rename(number, name):
                rows.append((f"{number}.png", text, x1, y1, x2, y2, split))
        picture.save(folder / f"photos/{number}.png")
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "text", "x1", "y1", "x2", "y2", "split"), *rows])
    return folder


def shards_of(folder, labels="labels.csv", views=0, **settings):
    """Runs the data stages in this process, and returns the manifest."""
    paths = {"annotations": folder / labels, "images": folder / "photos"}
    source = load_source(FullDataConfig(source="custom", datasets=[], seed=0, **paths, **settings))
    refs, index, photos = (folder / name for name in ("refs", "index", "stored"))
    build_refs(refs, source)
    build_index(index, source.labels(refs), source.describe())
    with source.origin(refs) as origin:
        build_photos(photos, index, origin)
    recipe = Recipe(crop=1, flip=0.5, jitter=0, blur=0)
    return build_shards(index, photos, folder / "shards", recipe=recipe, views=views, seed=0)
