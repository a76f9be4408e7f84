"""Evaluation speed, latency, and the ToB paper's Table 5."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from model.errors import ModelError
from model.ops import cpu_linear
from model.parts.stream import TokenStream
from model.prediction.grounder import Grounder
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
Predict = Callable[..., object]  # takes JPEGs and their phrases


def _plain(baseline: Subject) -> PlainBaseline:
    return PlainBaseline(baseline.encoders(), baseline.precision).to(baseline.device).eval()


def evaluation(
    subject: Subject, baseline: Subject, photos: list[Photo], batch: int, rounds: int
) -> dict[str, Any]:
    """Expressions a second, from JPEG bytes to boxes, with the savings that change no box."""
    ours = subject.grounder()
    sides = _by_kernels(ours.predict, subject.device)
    figures = _against_baseline(sides, baseline, photos, batch, rounds, "evaluation")
    first_photo = partial(ours.predict, photos[0].jpeg, photos[0].phrases)
    share = _share_in_blurring(first_photo, subject.device)
    return figures | {"ToB's share of the time, %": 100 * share}


def trades(
    subject: Subject, baseline: Subject, photos: list[Photo], batch: int, rounds: int
) -> dict[str, Any]:
    """The same, with each setting that trades accuracy for speed."""
    ours = subject.grounder()
    config = ours.host.config
    smaller = round(config.image_size * SMALLER_PICTURE / ours.host.patch) * ours.host.patch
    # The same share of the smaller square is merged.
    fewer = round(config.tob.r * (smaller / config.image_size) ** 2)
    grounders = {
        f"r {2 * config.tob.r}": subject.grounder({"model.tob.r": 2 * config.tob.r}),
        f"{smaller} px": subject.grounder({"model.image_size": smaller, "model.tob.r": fewer}),
    }
    if subject.precision == "fp32":
        grounders["bf16"] = Grounder(
            ours.host, ours.preprocessor.tokenizer, "bf16", recent_pictures=0
        )
    sides: dict[str, Predict] = {name: each.predict for name, each in grounders.items()}
    return _against_baseline(sides, baseline, photos, batch, rounds, "trades")


def _against_baseline(
    sides: dict[str, Predict],
    baseline: Subject,
    photos: list[Photo],
    batch: int,
    rounds: int,
    label: str,
) -> dict[str, Any]:
    """Each round takes its own share of the photos, so the range shows how they differ too."""
    plain = _plain(baseline)
    for predict in (*sides.values(), plain.forward):  # warms up
        predict([photos[0].jpeg], photos[0].phrases[:1])
    rates: dict[str, list[float]] = {name: [] for name in (*sides, "baseline")}
    for number in range(rounds):
        share = photos[number % len(photos) :: rounds]
        jpegs, phrases = [photo.jpeg for photo in share], [photo.phrases for photo in share]
        pairs = [(photo.jpeg, phrase) for photo in share for phrase in photo.phrases]
        work: dict[str, Work] = {n: partial(each, jpegs, phrases) for n, each in sides.items()}
        # Its work is the same for every expression, so one batch stands for all.
        work["baseline"] = partial(plain, *zip(*pairs[:batch], strict=True))
        for name, (seconds,) in alternate(
            work, 1, baseline.device, f"{label} {number + 1}"
        ).items():
            rates[name].append(len(pairs[:batch] if name == "baseline" else pairs) / seconds)
    return {
        **{f"{name}, expressions/s": spread(rate) for name, rate in rates.items()},
        **{f"{name}, x baseline": ratios(rates[name], rates["baseline"]) for name in sides},
    }


def _by_kernels(predict: Predict, device: torch.device) -> dict[str, Predict]:
    """Ours on stock kernels and, where this processor takes that path, through oneDNN."""
    if device.type != "cpu" or not cpu_linear.AVAILABLE:
        return {"ours": predict}
    return {"ours": partial(_without_onednn, predict), "ours through oneDNN": predict}


def _without_onednn(predict: Predict, *arguments: Any) -> None:
    with patch.object(cpu_linear, "AVAILABLE", False):
        predict(*arguments)


def _share_in_blurring(work: Work, device: torch.device) -> float:
    blur: Callable[..., None] = TokenStream.blur
    spent = []

    def timed(*arguments: Any) -> None:
        began = clock(device)
        blur(*arguments)
        spent.append(clock(device) - began)

    began = clock(device)
    with patch.object(TokenStream, "blur", timed):
        work()
    return sum(spent) / (clock(device) - began)


def latency(subject: Subject, baseline: Subject, photo: Photo, rounds: int) -> dict[str, Any]:
    predictors = _by_kernels(subject.grounder().predict, subject.device)
    predictors["baseline"] = _plain(baseline)
    sides: dict[str, Work] = {
        name: partial(predict, [photo.jpeg], photo.phrases[:1])
        for name, predict in predictors.items()
    }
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
