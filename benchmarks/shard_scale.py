"""Time the data stages on a set of any size, and weigh their memory.

    python -m benchmarks.shard_scale PHOTOS --pictures 20000 --expressions 142000
    python -m benchmarks.shard_scale --pictures 200000 --expressions 400000

The first is shaped like RefCOCO, of real photos under new ids. The second is a user's own set:
small pictures, of which a tenth are copies and a tenth panned shots, with one COCO file.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from ruamel.yaml import YAML

from benchmarks.costs import HEADING, measure
from pipeline.common.pictures import decode_picture
from pipeline.shards.manifest import TRAIN, read_manifest
from pipeline.sources.official.writer import AnnotationWriter
from stages.common.errors import UsageError, run

ROOT = Path(__file__).resolve().parents[1]
STAGES = ("check_data", "download_refs", "index", "download_coco", "shard")
SPLIT_SHARES = {"train": 0.85, "val": 0.075, "testA": 0.0375, "testB": 0.0375}  # RefCOCO's
SENTENCES_PER_OBJECT = 3
PHRASES = ("man on the left", "red shirt", "second from right", "dog on a couch", "top bowl")
TEXTURE_EVERY = 4  # Textures have landmarks, as photos do. Flat blobs are far quicker to measure.


def write_dataset(
    folder: Path, photos: list[Path], phrases: list[str], pictures: int, expressions: int
) -> None:
    rng = random.Random(0)
    (folder / "photos").mkdir(parents=True)
    (folder / "refer").mkdir()
    writer = AnnotationWriter()
    writer.add_category(1, "object")
    originals: dict[Path, tuple[Path, tuple[int, int]]] = {}
    texts = cycle(phrases)
    for image_id, photo in zip(range(pictures), cycle(photos)):
        path = folder / "photos" / f"COCO_train2014_{image_id:012d}.jpg"
        if photo in originals:
            os.link(originals[photo][0], path)
        else:
            shutil.copyfile(photo, path)
            originals[photo] = path, decode_picture(photo.read_bytes(), str(photo)).size
        width, height = originals[photo][1]
        writer.add_image(image_id, path.name, width, height)
        [split] = rng.choices(list(SPLIT_SHARES), list(SPLIT_SHARES.values()))
        ids = range(expressions * image_id // pictures, expressions * (image_id + 1) // pictures)
        for first in range(0, len(ids), SENTENCES_PER_OBJECT):
            w, h = rng.uniform(0.2, 0.6) * width, rng.uniform(0.2, 0.6) * height
            box = (rng.uniform(0, width - w), rng.uniform(0, height - h), w, h)
            sentences = [(n, next(texts)) for n in ids[first : first + SENTENCES_PER_OBJECT]]
            writer.add_object(ids[first], image_id, 1, box)
            writer.add_ref(ids[first], ids[first], split, sentences)
    writer.write(folder / "refer", "refcoco")


def small_picture(number: int) -> bytes:
    """Of 128 x 96. Each ten hold a copy and a panned shot, of pictures from half as far in."""
    ten, kind = divmod(number, 10)
    original = ten // 2 * 10 + ten % 2 * 2 + kind % 2 if kind >= 8 else number
    rng = np.random.default_rng(original)

    def noise(side: int) -> np.ndarray:
        return cv2.resize(rng.random((side, side, 3), np.float32), (160, 96))

    if original // 10 % TEXTURE_EVERY:
        colours = rng.integers(0, 100, (2, 3)) + np.array([[0], [155]])
        pixels = colours[(noise(10)[..., 0] > 0.5).astype(int)]
    else:
        pixels = 130 * noise(4) + 87 * noise(12) + 38 * noise(32)
    left = 24 if kind == 9 else 0
    pixels = pixels[:, left : left + 128] * (0.85 if kind == 8 else 1)
    quality = [cv2.IMWRITE_JPEG_QUALITY, 90 + number % 5]
    return cv2.imencode(".jpg", pixels.astype(np.uint8), quality)[1].tobytes()


def write_own_set(folder: Path, pictures: int, boxes: int) -> None:
    """Each box has one of 20 classes, and a polygon of 24 points."""
    rng = random.Random(0)
    (folder / "photos").mkdir(parents=True)
    for number in range(pictures):
        (folder / "photos" / f"{number}.jpg").write_bytes(small_picture(number))

    def annotation(number: int) -> str:
        x, y, w, h = (round(rng.uniform(8, side / 2), 2) for side in (128, 96, 128, 96))
        polygon = [round(start + size * rng.random(), 2) for start, size in [(x, w), (y, h)] * 24]
        ids = {
            "id": number,
            "image_id": number * pictures // boxes,
            "category_id": rng.randrange(20),
        }
        return json.dumps(ids | {"bbox": [x, y, w, h], "segmentation": [polygon], "iscrowd": 0})

    head = {
        "categories": [{"id": n, "name": f"thing {chr(ord('b') + n)}"} for n in range(20)],
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 128, "height": 96} for n in range(pictures)
        ],
    }
    listed = ", ".join(map(annotation, range(boxes)))
    (folder / "labels.json").write_text(f'{json.dumps(head)[:-1]}, "annotations": [{listed}]}}')


def make_workspace(workspace: Path, data: Path, views: int) -> None:
    subprocess.run([sys.executable, "-m", "stages.cli", "init", workspace], cwd=ROOT, check=True)
    yaml = YAML()
    settings = yaml.load(workspace / "params.yaml")
    if (data / "refer").exists():
        settings["data"].update(source="refer", datasets=["refcoco"], annotations=f"{data}/refer")
    else:
        settings["data"].update(source="custom", datasets=[], annotations=f"{data}/labels.json")
    settings["data"]["images"] = str(data / "photos")
    settings["shards"]["views"] = views
    yaml.dump(settings, workspace / "params.yaml")


def read_phrases(path: Path | None) -> list[str]:
    if path is None:
        return list(PHRASES)
    return [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="?", help="a folder of JPEG photos")
    parser.add_argument("--pictures", type=int, default=2000)
    parser.add_argument("--expressions", type=int, default=14200)
    parser.add_argument("--views", type=int, default=1)
    parser.add_argument("--phrases", type=Path, help="a text file with one phrase a line")
    arguments = parser.parse_args()
    photos = sorted(arguments.photos.glob("*.jpg")) if arguments.photos else None
    phrases = read_phrases(arguments.phrases)
    if photos == [] or not phrases or not 20 <= arguments.pictures <= arguments.expressions:
        raise UsageError("Give .jpg photos, 20 or more pictures, and a phrase or more for each.")

    with tempfile.TemporaryDirectory(prefix="shard-scale-") as scratch:
        data, workspace = Path(scratch, "source"), Path(scratch, "workspace")
        if photos:
            write_dataset(data, photos, phrases, arguments.pictures, arguments.expressions)
        else:
            write_own_set(data, arguments.pictures, arguments.expressions)
        make_workspace(workspace, data, arguments.views)
        costs = {stage: measure(workspace, f"stages.{stage}") for stage in STAGES}
        costs["dvc commit"] = measure(workspace, "dvc", "commit", "--force", *STAGES)
        manifest = workspace / "data/shards/manifest.json"
        written = manifest.stat().st_mtime_ns
        costs["dvc repro shard, nothing to do"] = measure(workspace, "dvc", "repro", "shard")
        if manifest.stat().st_mtime_ns != written:
            raise UsageError("dvc repro rebuilt the shards, so it did not have nothing to do.")
        splits = read_manifest(manifest.parent)["splits"]

    print(HEADING, *(cost.row(step) for step, cost in costs.items()), sep="\n")
    augmented = sum(shard["samples"] for shard in splits[TRAIN]["shards"] if shard["view"])
    totals = {
        "augmented_samples": augmented,
        "augmented_samples_per_cpu_second": round(augmented / costs["shard"].cpu, 1),
        "shard_bytes": sum(s["bytes"] for split in splits.values() for s in split["shards"]),
    }
    print(json.dumps(totals))


if __name__ == "__main__":
    run(main)
