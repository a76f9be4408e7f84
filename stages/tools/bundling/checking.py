"""Compares a bundle's answers with those of the torch model."""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image

from model.prediction.answering import Answerer
from model.prediction.calibration import Prediction
from model.prediction.pictures import open_picture
from pipeline.common import places
from stages.common.errors import UsageError

MOST_PIXELS, MOST_SCORE, SAME_BOX = 1.0, 0.01, 0.5
# Parts of a portrait that matplotlib ships, each at a size of its own: the left, top, right and
# bottom, and then the width and height.
VIEWS = (
    ((0, 0, 512, 600), (512, 600)),
    ((0, 60, 512, 330), (1400, 740)),
    ((130, 0, 390, 600), (170, 390)),
    ((0, 200, 512, 208), (900, 12)),
)
PHRASES = ("hat", "the woman in a dark uniform", "flag on the left", "a café's sign [SEP] " * 20)
MOST_CLASSES = 10
Case = tuple[Image.Image, list[Prediction]]


class Gap(NamedTuple):
    pixels: float
    score: float
    where: str


def expected_answers(model: Answerer, own_pictures: Sequence[Image.Image]) -> list[Case]:
    portrait = open_picture(get_sample_data("grace_hopper.jpg", asfileobj=False))
    views = [portrait.resize(size, box=box) for box, size in VIEWS]
    phrases = [*PHRASES, *(names[0] for names in model.queries.classes[:MOST_CLASSES])]
    return [(each, _predict(model, each, phrases)) for each in (*views, *own_pictures)]


def check_exact(bundle: Answerer, cases: Sequence[Case]) -> str:
    gaps = [Gap(*_difference(ours, theirs), where) for ours, theirs, where in _pairs(bundle, cases)]
    for pixels, score, where in gaps:
        if not (pixels <= MOST_PIXELS and score <= MOST_SCORE):
            raise UsageError(
                f"the export differs from the model by {pixels:.1f} pixels and {score:.3f} in "
                f"score for {where}, so nothing was written"
            )
    pixels, score = max(gap.pixels for gap in gaps), max(gap.score for gap in gaps)
    return (
        f"In {len(gaps)} answers on {len(cases)} pictures, its boxes are within {pixels:.3f} "
        f"pixels of the model's, and its scores within {score:.5f}."
    )


def check_close(bundle: Answerer, cases: Sequence[Case]) -> str:
    """Rounded weights may turn a close choice of box, but not most choices."""
    agree = [
        not (ours.matches or theirs.matches)
        or places.overlaps(np.array([ours.bbox_xyxy]), np.array(theirs.bbox_xyxy))[0] > SAME_BOX
        for ours, theirs, _ in _pairs(bundle, cases)
    ]
    same = sum(map(bool, agree))
    summary = f"{same} of those {len(agree)} answers find the same thing as the model's"
    if same < len(agree) / 2:
        raise UsageError(f"in 8 bits only {summary}, so nothing was written; leave out --int8")
    return f"In 8 bits, {summary}."


def _pairs(bundle: Answerer, cases: Sequence[Case]) -> Iterator[tuple[Prediction, Prediction, str]]:
    for picture, wanted in cases:
        found = _predict(bundle, picture, [each.text for each in wanted])
        for ours, theirs in zip(found, wanted, strict=True):
            where = f"{ours.text[:40]!r} on a picture of {picture.width} x {picture.height}"
            yield ours, theirs, where


def _difference(ours: Prediction, theirs: Prediction) -> tuple[float, float]:
    if (len(ours.matches), ours.truncated) != (len(theirs.matches), theirs.truncated):
        return np.inf, abs(ours.score - theirs.score)
    first, second = (
        np.array([(*each.bbox_xyxy, each.score), *((*m.bbox_xyxy, m.score) for m in each.matches)])
        for each in (ours, theirs)
    )
    # Matches with nearly equal scores may come in either order.
    nearest = abs(first[:, None] - second).sum(axis=-1).argmin(axis=1)
    gaps = abs(first - second[[0, *nearest[1:]]])
    return gaps[:, :4].max(), gaps[:, 4].max()


def _predict(model: Answerer, picture: Image.Image, phrases: Sequence[str]) -> list[Prediction]:
    with warnings.catch_warnings(action="ignore"):  # one phrase is too long on purpose
        return model.predict(picture, phrases)
