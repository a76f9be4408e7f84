"""Intervals for the scores, and how in-box attention relates to IoU and to box size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from model.methods.attbalance import spearman_rho
from stages.scoring.lines import Line
from stages.scoring.metrics import SIZES, THRESHOLDS, size_classes

RESAMPLES = 2000
SCORES = (*(f"acc{t}" for t in THRESHOLDS), "miou", *(f"acc_{size}" for size in SIZES))
ATTENTION_EDGES = np.linspace(0, 1, 21)
RATIO_EDGES = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1])

Interval = tuple[float, float]


class RatioBin(NamedTuple):
    box_ratio: float  # the mean of its boxes
    attention: float
    expressions: int


def intervals(lines: Sequence[Line]) -> dict[str, Interval]:
    """95% percentile intervals, in per cent, for each score that varies between pictures.

    Whole pictures are redrawn, because a picture's expressions succeed and fail together.
    """
    if not lines:
        return {}
    ious = np.array([line["iou"] for line in lines])
    in_size = np.eye(len(SIZES))[size_classes([line["true_xyxy"] for line in lines])]
    overall = np.column_stack([*(ious > t / 100 for t in THRESHOLDS), ious])
    earned = np.hstack([overall, in_size * (ious > 0.5)[:, None]])
    counted = np.hstack([np.ones_like(overall), in_size])
    ids, picture = np.unique([line["image_id"] for line in lines], return_inverse=True)
    sums = np.zeros((len(ids), 2 * len(SCORES)))
    np.add.at(sums, picture, np.hstack([earned, counted]))

    rng, count = np.random.default_rng(0), len(ids)
    draws = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)
    )
    tops, bottoms = np.split(np.array([times @ sums for times in draws]).T, 2)
    found = {}
    for name, top, bottom in zip(SCORES, tops, bottoms, strict=True):
        if bottom.any():
            low, high = np.percentile(100 * top[bottom > 0] / bottom[bottom > 0], [2.5, 97.5])
            # With one picture, or with all of them alike, "0 to 0" would claim certainty.
            if high - low > 1e-9:
                found[name] = (float(low), float(high))
    return found


def rho_by_layer(lines: Sequence[Line]) -> np.ndarray:
    """Spearman's rho between in-box attention and IoU; NaN where either is constant."""
    ious = np.array([line["iou"] for line in lines], np.float64)
    return spearman_rho(torch.from_numpy(_attention(lines).T), torch.from_numpy(ious)).numpy()


def attention_histogram(lines: Sequence[Line]) -> np.ndarray:
    """The per cent of expressions in each bin of ATTENTION_EDGES, at the last layer."""
    return 100 * np.histogram(_attention(lines)[:, -1], ATTENTION_EDGES)[0] / len(lines)


def attention_by_ratio(lines: Sequence[Line]) -> list[RatioBin]:
    """The last layer's mean in-box attention, for each bin of RATIO_EDGES that has a box."""
    ratios, attention = np.array([line["box_ratio"] for line in lines]), _attention(lines)[:, -1]
    bins = np.digitize(ratios, RATIO_EDGES[1:-1])
    return [
        RatioBin(float(ratios[own].mean()), float(attention[own].mean()), int(own.sum()))
        for own in (bins == n for n in np.unique(bins))
    ]


def _attention(lines: Sequence[Line]) -> np.ndarray:
    # Rounding can lift a sum of shares just past 1, and so out of the last bin.
    return np.array([line["attention_in_box"] for line in lines], np.float64).clip(0, 1)
