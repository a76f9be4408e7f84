"""Time the data stages on a RefCOCO-shaped set of any size, made of real photos under new ids.

python -m benchmarks.shard_scale PHOTOS --pictures 20000 --expressions 142000
"""

import argparse
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import psutil
from ruamel.yaml import YAML

from pipeline.common.pictures import decode_picture
from pipeline.shards.manifest import TRAIN, read_manifest
from pipeline.sources.official.writer import AnnotationWriter
from stages.common.errors import UsageError, run

ROOT = Path(__file__).resolve().parents[1]
STAGES = ("check_data", "download_refs", "index", "download_coco", "shard")
SPLIT_SHARES = {"train": 0.85, "val": 0.075, "testA": 0.0375, "testB": 0.0375}  # RefCOCO's
SENTENCES_PER_OBJECT = 3
PHRASES = ("man on the left", "red shirt", "second from right", "dog on a couch", "top bowl")
MEMORY_INTERVAL_SECONDS = 0.5


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_bytes: int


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


def make_workspace(workspace: Path, data: Path, views: int) -> None:
    subprocess.run([sys.executable, "-m", "stages.cli", "init", workspace], cwd=ROOT, check=True)
    yaml = YAML()
    settings = yaml.load(workspace / "params.yaml")
    settings["data"].update(source="refer", datasets=["refcoco"])
    settings["data"].update(annotations=str(data / "refer"), images=str(data / "photos"))
    settings["shards"]["views"] = views
    yaml.dump(settings, workspace / "params.yaml")


def measure(workspace: Path, *module_and_arguments: str) -> Cost:
    """Wall time, and the CPU time and peak memory of the process together with its workers."""
    before, began, peak = _cpu_of_children(), time.monotonic(), 0
    command = [sys.executable, "-m", *module_and_arguments]
    with subprocess.Popen(command, cwd=workspace, stdout=sys.stderr) as process:
        while process.returncode is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                family = [parent, *parent.children(recursive=True)]
                # PSS counts a page that forked workers share once.
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            with suppress(subprocess.TimeoutExpired):
                process.wait(MEMORY_INTERVAL_SECONDS)
    if process.returncode:
        raise UsageError(f"{' '.join(module_and_arguments)} failed.")
    return Cost(time.monotonic() - began, _cpu_of_children() - before, peak)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def read_phrases(path: Path | None) -> list[str]:
    if path is None:
        return list(PHRASES)
    return [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--pictures", type=int, default=2000)
    parser.add_argument("--expressions", type=int, default=14200)
    parser.add_argument("--views", type=int, default=1)
    parser.add_argument("--phrases", type=Path, help="a text file with one phrase a line")
    arguments = parser.parse_args()
    photos, phrases = sorted(arguments.photos.glob("*.jpg")), read_phrases(arguments.phrases)
    if not photos or not phrases or not 20 <= arguments.pictures <= arguments.expressions:
        raise UsageError("Give .jpg photos, 20 or more pictures, and a phrase or more for each.")

    with tempfile.TemporaryDirectory(prefix="shard-scale-") as scratch:
        data, workspace = Path(scratch, "source"), Path(scratch, "workspace")
        write_dataset(data, photos, phrases, arguments.pictures, arguments.expressions)
        make_workspace(workspace, data, arguments.views)
        costs = {stage: measure(workspace, f"stages.{stage}") for stage in STAGES}
        costs["dvc commit"] = measure(workspace, "dvc", "commit", "--force", *STAGES)
        manifest = workspace / "data/shards/manifest.json"
        written = manifest.stat().st_mtime_ns
        costs["dvc repro shard, nothing to do"] = measure(workspace, "dvc", "repro", "shard")
        if manifest.stat().st_mtime_ns != written:
            raise UsageError("dvc repro rebuilt the shards, so it did not have nothing to do.")
        splits = read_manifest(manifest.parent)["splits"]

    print(f"{'step':32}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    for step, cost in costs.items():
        print(f"{step:32}{cost.wall:8.1f}{cost.cpu:8.1f}{cost.peak_bytes / 1e6:9.0f}")
    augmented = sum(shard["samples"] for shard in splits[TRAIN]["shards"] if shard["view"])
    totals = {
        "augmented_samples": augmented,
        "augmented_samples_per_cpu_second": round(augmented / costs["shard"].cpu, 1),
        "shard_bytes": sum(s["bytes"] for split in splits.values() for s in split["shards"]),
    }
    print(json.dumps(totals))


if __name__ == "__main__":
    run(main)
