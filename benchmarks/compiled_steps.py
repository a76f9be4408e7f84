"""Training steps with and without `train.compile`, on changing shapes.

python -m benchmarks.compiled_steps [PRESET] [--batch N]

On a CPU it counts processor time, the compiler's own processes included.
"""

import argparse
import os
import statistics

import numpy as np
import torch

from stages.runtime.processes import accelerated
from stages.tools.bench.meters import clock
from stages.tools.bench.workload import Subject
from stages.training.batches import Pass
from stages.training.stepper import Stepper

ASPECTS = (1.0, 0.75, 0.6, 0.9, 0.5, 0.8, 0.7, 0.66)


def now(device: torch.device) -> float:
    return sum(os.times()[:4]) if device.type == "cpu" else clock(device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", nargs="?", default="tob-tiny")
    parser.add_argument("--batch", type=int, default=32)
    arguments = parser.parse_args()
    rows = arguments.batch
    with accelerated("auto") as (accelerator, precision):
        subject = Subject.of([arguments.preset], accelerator.device, precision, random_weights=True)
        for compiled in (False, True):
            grounder = subject.grounder()
            settings = subject.settings({"train.compile": compiled})
            stepper = Stepper(grounder.host.train(), settings, accelerator)
            prepare, seconds = grounder.preprocessor, []
            for step, aspect in enumerate(ASPECTS * 2):
                pixels = np.random.default_rng(step).integers(0, 256, (int(640 * aspect), 640, 3))
                pictures = [prepare.picture(pixels.astype(np.uint8))] * rows
                batch = prepare.batch(pictures, list(range(rows)), ["the left one"] * rows)
                boxes = torch.tensor([[0.2, 0.2, 0.7, 0.8]] * rows)
                began = now(accelerator.device)
                stepper.step([Pass(batch, boxes, torch.full((rows,), 0.3), [rows])], step, 100)
                seconds.append(now(accelerator.device) - began)
            first, second = seconds[: len(ASPECTS)], seconds[len(ASPECTS) :]
            print(
                f"train.compile={compiled}: {sum(first):.1f} s for the first {len(first)} shapes, "
                f"then {statistics.mean(second):.3f} s a step",
                flush=True,
            )


if __name__ == "__main__":
    main()
