"""Times training steps, and measures a model's size and arithmetic."""

import math
import sys
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import torch
from accelerate import Accelerator

from model.preprocessing import Preprocessor
from stages.common.errors import UsageError
from stages.tools.bench.meters import (
    Work,
    alternate,
    clock,
    giga_macs,
    peak_gigabytes,
    ratios,
    spread,
)
from stages.tools.bench.workload import Photo, Subject
from stages.training.data.batches import Pass
from stages.training.loop import train_step
from stages.training.preflight.gpu_memory import fit_to_device
from stages.training.stepper import Stepper

SHARED_PHRASES = 4
LONG_RUN = 10**6  # steps in the pretended run; AttBalance is on at step 0 and off at this one
BOX = (0.2, 0.2, 0.7, 0.8)


def _one_pass(
    prepare: Preprocessor, photos: list[Photo], size: int, per_picture: int
) -> list[Pass]:
    # As in training, a step's pictures have much the same shape: here, that of the first.
    frames = [prepare.picture(photo.pixels()) for photo in photos]
    grids = [sorted(picture.frame.grid(1)) for picture in frames]
    alike = [n for n, grid in enumerate(grids) if grid == grids[0]]
    chosen = list(islice(cycle(alike), math.ceil(size / per_picture)))
    owners = [row // per_picture for row in range(size)]
    pools = (photos[chosen[owner]].phrases for owner in owners)
    phrases = [pool[row % len(pool)] for row, pool in enumerate(pools)]
    batch = prepare.cut(prepare.batch([frames[n] for n in chosen], owners, phrases))
    return [Pass(batch, torch.tensor([BOX] * size), torch.full((size,), 0.3), [size])]


def steps(
    subject: Subject, accelerator: Accelerator, photos: list[Photo], size: int, rounds: int
) -> dict[str, Any]:
    grounder, device = subject.grounder(), subject.device
    settings = subject.settings({"train.batch_size": size})
    stepper = Stepper(grounder.host.train(), settings, accelerator)
    prepare = grounder.preprocessor
    padded = replace(prepare, config=prepare.config.replace(padding="keep"))
    if way := fit_to_device(stepper, padded, size):
        print(f"To fit the GPU, every side uses {way}.", file=sys.stderr)

    def side(preprocessor: Preprocessor, per_picture: int, step: int = 0) -> Work:
        return partial(
            train_step, stepper, _one_pass(preprocessor, photos, size, per_picture), step, LONG_RUN
        )

    one, four, kept, bare = "one a picture", "four a picture", "padding kept", "no AttBalance"
    sides = {
        kept: side(padded, 1),
        one: side(prepare, 1),
        four: side(prepare, SHARED_PHRASES),
        bare: side(prepare, 1, step=LONG_RUN),
    }
    sides[bare]()  # makes the optimiser's state, which would count in the first peak
    peaks = {name: peak_gigabytes(sides[name], device) for name in (kept, one, four)}
    seconds = alternate(sides, rounds, device, "training")
    added = [100 * (on / off - 1) for on, off in zip(seconds[one], seconds[bare], strict=True)]
    return {
        **{f"{n}, expressions/s": spread([size / each for each in seconds[n]]) for n in sides},
        **{f"{n}, x {kept}": ratios(seconds[kept], seconds[n]) for n in (one, four)},
        "AttBalance adds, %": spread(added),
        **{f"{name}, peak GB beside weights and optimiser": peak for name, peak in peaks.items()},
    }


def cost(
    subject: Subject, accelerator: Accelerator, photos: list[Photo], size: int
) -> dict[str, Any]:
    """A model's size, one real training step, and its arithmetic on the first photo."""
    grounder = subject.grounder()
    host, prepare = grounder.host, grounder.preprocessor
    stepper = Stepper(host.train(), subject.settings(), accelerator)
    began = clock(subject.device)
    metrics = train_step(stepper, _one_pass(prepare, photos, size, 1), 0, LONG_RUN)
    seconds = clock(subject.device) - began
    if not stepper.is_finite({name: value.item() for name, value in metrics.items()}):
        raise UsageError("the training step's loss or gradient is not finite")
    pictures, phrases = [prepare.picture(photos[0].pixels())], photos[0].phrases
    found = {
        "M parameters": sum(weight.numel() for weight in host.parameters()) / 1e6,
        "M trained": sum(weight.numel() for weight in stepper.weights) / 1e6,
        "first step, s an expression": seconds / size,
    }
    host = accelerator.unwrap_model(host, keep_fp32_wrapper=False).eval()
    alone = prepare.batch(pictures, [0], phrases[:1])
    shared = prepare.batch(pictures, [0] * len(phrases), phrases)
    return found | {
        "G multiply-accumulates, one phrase": giga_macs(host, alone),
        f"G multiply-accumulates, each of {len(phrases)} phrases": giga_macs(host, shared),
    }
