"""`shard` beside img2dataset, which is installed in an environment of its own.

    python -m benchmarks.shard_rival PHOTOS ENVIRONMENT/bin/img2dataset --pictures 5000

Both write the same photos and phrases from local files to WebDataset shards, with no augmented
view. The CPU time includes each one's start, and is also given for the last nine tenths alone.
"""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from benchmarks.costs import measure, measure_command
from benchmarks.shard_scale import (
    PHRASES,
    STAGES,
    make_workspace,
    write_dataset,
)
from stages.common.errors import UsageError, run

REDUCE = "--resize_mode=keep_ratio_largest --resize_only_if_bigger=True --encode_quality=95"
# shards.max_side, and the quickest way to ask img2dataset for the same.
OUTPUTS = {None: "--disable_all_reencoding=True", 256: f"{REDUCE} --image_size=256"}
COMMON = (
    "--input_format=jsonl --caption_col=text --output_format=webdataset --extract_exif=False "
    "--number_sample_per_shard=330 --processes_count=1 --thread_count=4"
)


def time_both(photos: list[Path], rival: Path, count: int, folder: Path) -> list[list[float]]:
    """For each of OUTPUTS, our CPU seconds and theirs."""
    data, workspace, urls = folder / "source", folder / "workspace", folder / "urls.jsonl"
    write_dataset(data, photos, list(PHRASES), count, count)
    make_workspace(workspace, data, views=0)
    for stage in STAGES[:-1]:
        measure(workspace, f"stages.{stage}")
    lines = ({"url": file.as_uri(), "text": PHRASES[0]} for file in (data / "photos").iterdir())
    urls.write_text("\n".join(map(json.dumps, lines)))
    seconds = []
    for max_side, options in OUTPUTS.items():
        yaml, out = YAML(), folder / "theirs"
        settings = yaml.load(workspace / "params.yaml")
        settings["shards"]["max_side"] = max_side
        yaml.dump(settings, workspace / "params.yaml")
        arguments = f"{COMMON} {options}".split()
        theirs = measure_command(folder, rival, urls, f"--output_folder={out}", *arguments)
        if sum(json.loads(f.read_bytes())["successes"] for f in out.glob("*_stats.json")) != count:
            raise UsageError("img2dataset did not write every picture.")
        seconds.append([measure(workspace, "stages.shard").cpu, theirs.cpu])
        shutil.rmtree(out)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("img2dataset", type=Path)
    parser.add_argument("--pictures", type=int, default=5000)
    arguments = parser.parse_args()
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    photos, count = sorted(arguments.photos.glob("*.jpg")), arguments.pictures
    with tempfile.TemporaryDirectory(prefix="shard-rival-") as scratch:
        few, all_ = (
            np.array(time_both(photos, arguments.img2dataset.absolute(), n, Path(scratch, str(n))))
            for n in (count // 10, count)
        )
    for label, rates in (("in all", count / all_), ("once started", 0.9 * count / (all_ - few))):
        for max_side, (ours, theirs) in zip(OUTPUTS, rates, strict=True):
            print(
                f"max_side {max_side}, {label}: {ours:.0f} pictures a CPU second against "
                f"img2dataset's {theirs:.0f}, or {ours / theirs:.2f} times"
            )


if __name__ == "__main__":
    run(main)
