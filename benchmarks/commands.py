"""Time every stage and command in a new workspace, on the data and the model that presets name.

    python -m benchmarks.commands WORKSPACE flickr30k tob-demo --set data.annotations=SAMPLE ...

What follows the folder goes to `tobvg preset`. With a miniature model, the times are those of the
work around the network. `python -m benchmarks.python_calls WORKSPACE` times the Python interface.
"""

import argparse
import csv
import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.costs import HEADING, measure, measure_command
from benchmarks.shard_scale import ROOT, STAGES
from pipeline.shards.manifest import TRAIN, read_manifest
from pipeline.shards.stream import open_samples
from stages.common.errors import run
from stages.common.paths import PREDICTIONS, SHARDS

FORMATS = dict.fromkeys(("coco", "transvg", "odvg", "refer", "swift"), "")
FORMATS["chat"] = "--replies qwen3-vl"
ASKED_PICTURES = 1000


def write_questions(workspace: Path, split: str) -> tuple[str, str]:
    """A split's pictures and phrases as a user's table. Returns its first row."""
    (workspace / "asked").mkdir()
    rows = []
    for jpeg, sample in islice(open_samples(workspace / SHARDS, split), ASKED_PICTURES):
        name = f"asked/{sample['image_id']}.jpg"
        (workspace / name).write_bytes(jpeg)
        rows += [(name, each["text"]) for ref in sample["refs"] for each in ref["sentences"]]
    with (workspace / "asked.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "text"), *rows])
    return rows[0]


def write_replies(workspace: Path, split: str) -> None:
    """The model's own boxes, in the words of a vision-language model."""
    lines = map(json.loads, (workspace / PREDICTIONS / f"{split}.jsonl").read_bytes().splitlines())
    with (workspace / "replies.jsonl").open("w", encoding="utf-8") as file:
        for line in lines:
            pairs = zip(line["bbox_xyxy"], line["image_size"] * 2, strict=True)
            reply = json.dumps([{"bbox_2d": [round(1000 * edge / side) for edge, side in pairs]}])
            print(json.dumps({"sentence_id": line["sentence_id"], "reply": reply}), file=file)


def steps(workspace: Path, presets: list[str]) -> Iterator[tuple[str, str]]:
    """Each one's name, and Python's arguments. A step may read an earlier's output."""
    yield "preset", f"-m stages.cli preset {shlex.join(presets)}"
    for stage in (STAGES[0], "check_model", *STAGES[1:]):
        yield f"stage {stage}", f"-m stages.{stage}"
    for stage in ("train", "evaluate"):
        yield f"stage {stage}", f"-m stages.runtime.launch stages.{stage}"
    yield "stage report", "-m stages.report"
    yield "dvc commit", "-m dvc commit --force"
    yield "dvc repro, nothing to do", "-m dvc repro"
    held_out = [name for name in read_manifest(workspace / SHARDS)["splits"] if name != TRAIN]
    question = shlex.join(write_questions(workspace, held_out[0]))
    write_replies(workspace, held_out[0])
    files = shlex.join(str(PREDICTIONS / f"{split}.jsonl") for split in held_out)
    commands = {
        "keep": "kept",
        "evaluate": "--model kept --out again",
        "compare": "workspace again",
        "score": files,
        "score --out": f"scored {files}",
        "score --replies": f"qwen3-vl replies.jsonl --split {held_out[0]}",
        "predict": question,
        "predict --explain": f"{question} --out maps.png",
        "predict --table": "asked.csv --json",
        "predict --jsonl": "answers.jsonl --table asked.csv",
        "predict --coco": "labels.json --table asked.csv",
        "predict --label-studio": "tasks.json --table asked.csv",
        "export-model": "--out bundle",
        "shards verify": SHARDS,
        "shards show": SHARDS,
        **{f"shards export --format {name}": f"{SHARDS} {rest}" for name, rest in FORMATS.items()},
        "study": "merging --dry-run",
        "clean": "",
    }
    yield from ((name, f"-m stages.cli {name} {rest}") for name, rest in commands.items())
    yield "the bundle's predict.py", f"bundle/predict.py {question}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path, help="a new folder")
    parser.add_argument("presets", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    workspace = arguments.workspace.absolute()
    print(HEADING, measure(ROOT, "stages.cli", "init", str(workspace)).row("init"), sep="\n")
    subprocess.run([sys.executable, "-m", "compileall", "-q", workspace], check=True)
    for name, command in steps(workspace, arguments.presets):
        cost = measure_command(workspace, sys.executable, *shlex.split(command))
        print(cost.row(name), flush=True)


if __name__ == "__main__":
    run(main)
