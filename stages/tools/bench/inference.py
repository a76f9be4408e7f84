"""Evaluation speed, latency, and the ToB paper's Table 5."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from model.errors import ModelError
from model.grounder import Grounder
from model.parts.stream import TokenStream
from stages.tools.bench.meters import (
    Work,
    alternate,
    clock,
    giga_macs,
    peak_gigabytes,
    ratios,
    spread,
)
from stages.tools.bench.plain import PlainBaseline
from stages.tools.bench.workload import Photo, Subject

# The paper's r of 64, 128, 196 and 96, as multiples of the preset's.
TABLE_5_RATES, TOME_RATE = (1, 2, 3.0625), 1.5
SMALLER_PICTURE = 0.75


def _plain(baseline: Subject) -> PlainBaseline:
    return PlainBaseline(baseline.encoders(), baseline.precision).to(baseline.device).eval()


def evaluation(
    subject: Subject, baseline: Subject, photos: list[Photo], batch: int, rounds: int
) -> dict[str, Any]:
    """Expressions a second, from JPEG bytes to boxes: exact, then with each trade."""
    device, ours = subject.device, subject.grounder()
    config = ours.host.config
    smaller = round(config.image_size * SMALLER_PICTURE / ours.host.patch) * ours.host.patch
    # The same share of the smaller square is merged.
    fewer = round(config.tob.r * (smaller / config.image_size) ** 2)
    grounders = {
        "ours": ours,
        f"r {2 * config.tob.r}": subject.grounder({"model.tob.r": 2 * config.tob.r}),
        f"{smaller} px": subject.grounder({"model.image_size": smaller, "model.tob.r": fewer}),
    }
    if subject.precision == "fp32":
        grounders["bf16"] = Grounder(ours.host, ours.preprocessor.tokenizer, "bf16")
    jpegs, phrases = [photo.jpeg for photo in photos], [photo.phrases for photo in photos]
    sides: dict[str, Work] = {n: partial(g.predict, jpegs, phrases) for n, g in grounders.items()}
    if device.type == "cpu":
        sides["ours on stock kernels"] = partial(_without_onednn, sides["ours"])
    # Its work is the same for every expression, so one batch stands for all.
    pairs = [(photo.jpeg, phrase) for photo in photos for phrase in photo.phrases]
    sides["baseline"] = partial(_plain(baseline), *zip(*pairs[:batch], strict=True))

    blurring = _share_in_blurring(sides["ours"], device)  # warms up, too
    for grounder in list(grounders.values())[1:]:
        grounder.predict(jpegs[0], phrases[0][:2])
    sides["baseline"]()
    seconds = alternate(sides, rounds, device, "evaluation")
    counts = dict.fromkeys(sides, len(pairs)) | {"baseline": len(pairs[:batch])}
    rates = {name: [counts[name] / each for each in seconds[name]] for name in sides}
    return {
        **{f"{name}, expressions/s": spread(rate) for name, rate in rates.items()},
        **{f"{n}, x baseline": ratios(rates[n], rates["baseline"]) for n in list(sides)[:-1]},
        "ToB's share of the time, %": 100 * blurring,
    }


def _without_onednn(work: Work) -> None:
    with patch("model.cpu_linear.AVAILABLE", False):
        work()


def _share_in_blurring(work: Work, device: torch.device) -> float:
    blur: Callable[..., None] = TokenStream.blur
    spent = []

    def timed(*arguments: Any) -> None:
        began = clock(device)
        blur(*arguments)
        spent.append(clock(device) - began)

    work()
    began = clock(device)
    with patch.object(TokenStream, "blur", timed):
        work()
    return sum(spent) / (clock(device) - began)


def latency(subject: Subject, baseline: Subject, photo: Photo, rounds: int) -> dict[str, Any]:
    ours = partial(subject.grounder().predict, photo.jpeg, photo.phrases[:1])
    plain = partial(_plain(baseline), [photo.jpeg], photo.phrases[:1])
    sides: dict[str, Work] = {"ours": ours}
    if subject.device.type == "cpu":
        sides["ours on stock kernels"] = partial(_without_onednn, ours)
    sides["baseline"] = plain
    for work in sides.values():
        work()
    seconds = alternate(sides, rounds, subject.device, "latency")
    return {
        **{f"{name}, s": spread(each) for name, each in seconds.items()},
        **{f"{n}, x baseline": ratios(seconds["baseline"], seconds[n]) for n in list(sides)[:-1]},
    }


def table5(subject: Subject, photo: Photo, rounds: int) -> dict[str, Any]:
    """One padded square and one phrase, as in the paper, against r."""
    tob = subject.settings().model.tob
    rows: dict[str, dict[str, Any]] = {"no ToB": {"model.tob.enabled": False}}
    for rate in TABLE_5_RATES:
        rows[f"r {round(rate * tob.r)}"] = {"model.tob.r": round(rate * tob.r)}
    r, early = round(TOME_RATE * tob.r), list(range(1, min(tob.layers, default=1)))
    tome = {"model.rival.method": "tome", "model.rival.r": r, "model.rival.layers": early}
    rows[f"ToMe + ToB, r {r}"] = {"model.tob.r": r, **tome}
    square = {"model.padding": "keep", "model.tob.enabled": True}
    grounders = {}
    for name, changes in rows.items():
        try:
            grounders[name] = subject.grounder(square | changes)
        except ModelError:  # not every encoder can take ToMe
            continue
    sides: dict[str, Work] = {
        name: partial(each.predict, photo.jpeg, photo.phrases[:1])
        for name, each in grounders.items()
    }
    peaks = {name: peak_gigabytes(work, subject.device) for name, work in sides.items()}
    seconds = alternate(sides, rounds, subject.device, "table 5")
    figures: dict[str, Any] = {}
    for name, grounder in grounders.items():
        prepare = grounder.preprocessor
        batch = prepare.batch([prepare.picture(photo.pixels())], [0], photo.phrases[:1])
        figures[f"{name}, G multiply-accumulates"] = giga_macs(grounder.host, batch)
        figures[f"{name}, peak GB beside the weights"] = peaks[name]
        figures[f"{name}, frames/s"] = spread([1 / each for each in seconds[name]])
    return figures
