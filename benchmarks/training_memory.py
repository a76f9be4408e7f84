"""Training's memory over many epochs, and over a tenfold larger training set.

python benchmarks/training_memory.py SCRATCH_FOLDER
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path


def peaks_by_epoch(folder: Path, scenes: int, epochs: int) -> list[int]:
    """The training process's peak resident megabytes at each epoch's end. Linux only."""
    subprocess.run(["tobvg", "init", folder], check=True, capture_output=True)
    source = folder / "pipeline/sources/demo.yaml"
    source.write_text(re.sub(r"train: \d+", f"train: {scenes}", source.read_text()))
    settings = [f"--set=train.epochs={epochs}", "--set=shards.views=0"]
    for command in (["tobvg", "preset", *settings], ["dvc", "repro", "shard"]):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    peaks = []
    command = [sys.executable, "-m", "stages.train"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as training:
        for line in training.stdout or ():
            if line.startswith("epoch "):
                status = Path(f"/proc/{training.pid}/status").read_text()
                peaks.append(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024)
    if training.returncode:
        sys.exit("training failed")
    return peaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--scenes", type=int, default=500)
    arguments = parser.parse_args()
    for scenes, epochs in ((arguments.scenes, 10), (10 * arguments.scenes, 1)):
        peaks = peaks_by_epoch(arguments.scratch / str(scenes), scenes, epochs)
        print(f"{scenes:,} scenes, peak MB after each epoch: {peaks}", flush=True)


if __name__ == "__main__":
    main()
