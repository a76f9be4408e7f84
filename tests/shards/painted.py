"""Painted pictures, in which each object's pixels can be found again, and shards made of them."""

import hashlib
import io
import json
import random
import shutil
import tarfile

import numpy as np
from PIL import Image

from pipeline.augment.views import Recipe
from pipeline.common.workers import Workers
from pipeline.index.table import Expression, enclosing_box, write_index
from pipeline.photos.store import write_photos
from pipeline.shards.build import build_shards

PAINTS = {"red": (220, 20, 20), "green": (20, 200, 20), "blue": (20, 20, 220)}
RECIPE = Recipe(crop=0.7, flip=0.5, jitter=0.8, blur=0.3)
SUMMARY = {
    "source": "refer",
    "datasets": ["refcoco", "refcoco+"],
    "id_space": "coco",
    "official": False,
    "credit": "Painted <b>here</b>",
    "licence": "CC0",
    "dropped": {"photos": 3, "expressions": 11},
    "clipped_boxes": 2,
}


def paint(rng, width, height, fractional=False):
    """A grey picture with one block of each paint, side by side, and their boxes."""
    image = np.full((height, width, 3), 128, np.uint8)
    boxes = {}
    for column, (name, colour) in enumerate(PAINTS.items()):
        start, end = column * width // 3, (column + 1) * width // 3
        x1 = rng.randint(start, start + (end - start) // 3)
        x2 = rng.randint(end - (end - start) // 3, end)
        y1, y2 = rng.randint(0, height // 3), rng.randint(height // 2 + 1, height)
        image[y1:y2, x1:x2] = colour
        inset = [rng.uniform(0, 0.45) if fractional else 0.0 for _ in range(4)]
        boxes[name] = [x1 + inset[0], y1 + inset[1], x2 - inset[2], y2 - inset[3]]
    return image, boxes


def find_paint(image, name):
    """The box around the pixels in which this paint's channel is well ahead of the others."""
    pixels = np.asarray(image).astype(int)
    channel = list(PAINTS).index(name)
    lead = pixels[..., channel] - np.delete(pixels, channel, axis=2).max(axis=2)
    rows, columns = np.nonzero(lead > lead.max() / 2)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def sentences_for(name):
    place = {"red": "on the left", "green": "in the middle", "blue": "on the right"}[name]
    return [f"{name} block", f"{name} block {place}", f"{name} block at 3 o'clock"]


def encode(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, kind, **({"quality": 95} | options))
    return buffer.getvalue()


def write_inputs(folder, rows, photos, **summary):
    for name in ("index", "photos"):
        (folder / name).mkdir(parents=True)
    write_index(folder / "index", rows, SUMMARY | summary)
    write_photos(folder / "photos", photos.items())


def paint_dataset():
    """24 training pictures, whose two datasets reuse each other's ids, and 4 held out."""
    rng = random.Random(0)
    rows, photos = [], {}
    for image_id in range(1, 29):
        width, height = rng.randint(60, 130), rng.randint(40, 110)
        image, boxes = paint(rng, width, height, fractional=image_id > 12)
        photos[image_id] = encode(image, subsampling=0)
        split = "train" if image_id <= 24 else "refcoco+-val"
        for number, (name, box) in enumerate(boxes.items()):
            dataset = "refcoco+" if number == 2 or split != "train" else "refcoco"
            ref_id = 3 * image_id + (number % 2 if split == "train" else number)
            for offset, text in enumerate(sentences_for(name)):
                picture = (image_id, f"a.b {image_id}.jpg", width, height)
                ids = (ref_id, 1000 + 3 * image_id + number, name, 3 * ref_id + offset)
                rows.append(Expression(dataset, split, *picture, *ids, text, tuple(box)))
    return rows, photos


def paint_matches():
    """Three pictures in each of three splits, of which two share their sentence ids."""
    rng = random.Random(0)
    rows, photos = [], {}
    for image_id in range(9):
        width, height = rng.randint(1200, 1500), rng.randint(900, 1100)
        image, boxes = paint(rng, width, height)
        photos[image_id] = encode(image, quality=60)
        split = ("train", "refcoco-val", "refcoco+-val")[image_id // 3]
        dataset = "refcoco+" if "+" in split else "refcoco"
        picture = (dataset, split, image_id, f"{image_id}.jpg", width, height)
        both = (tuple(boxes["green"]), tuple(boxes["blue"]))
        first = 3 * (image_id % 3) + 100 * (split == "train")
        rows += [
            Expression(*picture, first, first, "block", first, 'red "café"', tuple(boxes["red"])),
            Expression(
                *picture,
                *[first + 1] * 2,
                "pair",
                first + 1,
                "green blue",
                enclosing_box(both),
                both,
            ),
            Expression(*picture, -1, -1, "object", first + 2, "cow", None),
        ]
    return rows, photos


def build(data, out, monkeypatch, *, recipe=RECIPE, views=2, seed=0, workers=1, max_side=None):
    """Shards of at most 10 pictures, so that a view has three."""
    return build_shards(
        data / "index",
        data / "photos",
        out,
        recipe=recipe,
        views=views,
        seed=seed,
        max_side=max_side,
        max_megapixels=1,
        workers=Workers(processes=workers),
    )


def copy_shards(shards, tmp_path):
    return shutil.copytree(shards, tmp_path / "shards")


def edit_manifest(root, edit):
    manifest = json.loads((root / "manifest.json").read_text())
    edit(manifest)
    (root / "manifest.json").write_text(json.dumps(manifest))


def rewrite_first_record(root, path, edit):
    """A fault of the writer's: the manifest's checksum matches the wrong content."""
    buffer = io.BytesIO()
    with tarfile.open(root / path) as old, tarfile.open(fileobj=buffer, mode="w") as new:
        for number, member in enumerate(old):
            data = old.extractfile(member).read()
            if number == 1:
                record = json.loads(data)
                edit(record)
                data = json.dumps(record).encode()
            member.size = len(data)
            new.addfile(member, io.BytesIO(data))
    data = buffer.getvalue()
    (root / path).write_bytes(data)

    def sign(manifest):
        [entry] = [each for each in manifest["splits"]["train"]["shards"] if each["path"] == path]
        entry.update(bytes=len(data), sha256=hashlib.sha256(data).hexdigest())

    edit_manifest(root, sign)


def key_of(sample):
    return sample["dataset"], sample["sentence_id"]


def shard(root, stem):
    """A shard's path in `root`, given that without its hash."""
    (path,) = root.glob(f"{stem}-*.tar")
    return path.relative_to(root).as_posix()
