"""Times training steps, and measures a model's size and arithmetic."""

import math
import sys
from collections.abc import Mapping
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
    operations,
    peak_gigabytes,
    ratios,
    spread,
)
from stages.tools.bench.plain import PlainBaseline
from stages.tools.bench.workload import Photo, Subject
from stages.training.data.batches import Pass
from stages.training.loop import train_step
from stages.training.preflight.gpu_memory import fit_to_device
from stages.training.stepper import Stepper

SHARED_PHRASES, QUICK_STEPS = 4, 8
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
    subject: Subject,
    baseline: Subject,
    accelerator: Accelerator,
    photos: list[Photo],
    size: int,
    rounds: int,
    compiled: bool,
) -> dict[str, Any]:
    """Steps on batches that are ready, against the papers' way."""
    device, grounder = subject.device, subject.grounder()
    prepare, changes = grounder.preprocessor, {"train.batch_size": size, "train.compile": compiled}
    changes["train.expressions_per_image"] = SHARED_PHRASES  # so that one graph serves both sides
    stepper = Stepper(grounder.host.train(), subject.settings(changes), accelerator)
    if way := fit_to_device(stepper, prepare, size):
        print(f"To fit the GPU, every side uses {way}.", file=sys.stderr)

    def ours(per_picture: int, step: int = 0) -> Work:
        passes = _one_pass(prepare, photos, size, per_picture)
        return partial(train_step, stepper, passes, step, LONG_RUN)

    one, four, bare, papers = "one a picture", "four a picture", "no AttBalance", "the papers' way"
    sides = {one: ours(1), four: ours(SHARED_PHRASES)}
    if not compiled:  # it would be another graph
        sides[bare] = ours(1, step=LONG_RUN)
    sides[papers] = _papers_step(baseline, photos, size, bool(way), stepper.chunks)
    rates, figures = _step_rates(sides, rounds, device, "training")
    figures |= {f"{n}, expressions/s": spread([size * each for each in rates[n]]) for n in sides}
    figures |= {f"{n}, x {papers}": ratios(rates[n], rates[papers]) for n in (one, four)}
    if compiled:
        return figures
    added = [100 * (off / on - 1) for on, off in zip(rates[one], rates[bare], strict=True)]
    peaks = {name: peak_gigabytes(sides[name], device) for name in (one, four, papers)}
    return figures | {
        "AttBalance adds, %": spread(added),
        **{f"{name}, peak GB beside weights and optimiser": peak for name, peak in peaks.items()},
    }


def overhead(
    narrow: Subject, accelerator: Accelerator, photos: list[Photo], rounds: int, compiled: bool
) -> dict[str, Any]:
    """The step of a model that has every layer and next to no arithmetic."""
    size, sides = narrow.settings().train.batch_size, {}
    for name in ("uncompiled", "compiled")[: 1 + compiled]:
        grounder, settings = (
            narrow.grounder(),
            narrow.settings({"train.compile": name == "compiled"}),
        )
        stepper = Stepper(grounder.host.train(), settings, accelerator)
        fit_to_device(stepper, grounder.preprocessor, size)
        passes = _one_pass(grounder.preprocessor, photos, size, 1)
        sides[name] = partial(train_step, stepper, passes, 0, LONG_RUN)
    rates, figures = _step_rates(sides, rounds, narrow.device, "overhead", QUICK_STEPS)
    figures["operations a step, uncompiled"] = operations(sides["uncompiled"])
    return figures | {f"{name}, steps/s": spread(rate) for name, rate in rates.items()}


def _papers_step(
    baseline: Subject, photos: list[Photo], size: int, checkpointing: bool, chunks: int
) -> Work:
    plain = PlainBaseline(baseline.encoders(), baseline.precision).to(baseline.device).train()
    if checkpointing:
        plain.vision.gradient_checkpointing_enable({"use_reentrant": False})
    chosen = list(islice(cycle(photos), size))
    prepared = plain.prepare([each.jpeg for each in chosen], [each.phrases[0] for each in chosen])
    optimizer = torch.optim.AdamW(plain.parameters(), baseline.settings().train.lr_pretrained)
    return partial(plain.step, optimizer, chunks, torch.tensor([BOX] * size), *prepared)


def _step_rates(
    sides: Mapping[str, Work],
    rounds: int,
    device: torch.device,
    label: str,
    on_a_cpu: int = 1,
) -> tuple[dict[str, list[float]], dict[str, Any]]:
    """Each side's steps a second. Several run in a row, as a GPU's work overlaps the host's."""
    count = on_a_cpu if device.type == "cpu" else QUICK_STEPS
    repeated: dict[str, Work] = {n: partial(_repeat, work, count) for n, work in sides.items()}
    warm_up = alternate(repeated, 1, device, "warming up")
    seconds = alternate(repeated, rounds, device, label)
    rates = {name: [count / each for each in taken] for name, taken in seconds.items()}
    return rates, {"warming up, s": sum(taken for (taken,) in warm_up.values())}


def _repeat(work: Work, count: int) -> None:
    for _ in range(count):
        work()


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
    if not stepper.is_finite(stepper.read_back([metrics], stop=False)[0][0]):
        raise UsageError("the training step's loss or gradient is not finite")
    pictures, phrases = [prepare.picture(photos[0].pixels())], photos[0].phrases
    found = {
        "M parameters": sum(weight.numel() for weight in host.parameters()) / 1e6,
        "M trained": sum(weight.numel() for weight in stepper.weights) / 1e6,
        "first step, s an expression": seconds / size,
    }
    host.eval()
    alone = prepare.batch(pictures, [0], phrases[:1])
    shared = prepare.batch(pictures, [0] * len(phrases), phrases)
    return found | {
        "G multiply-accumulates, one phrase": giga_macs(host, alone),
        f"G multiply-accumulates, each of {len(phrases)} phrases": giga_macs(host, shared),
    }
