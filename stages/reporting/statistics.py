"""Intervals for the scores, and how in-box attention relates to IoU and to box size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stages.reporting.bootstrap import Interval, intervals_of_means
from stages.reporting.outcomes import MATCH_METRICS, MEASURES, measure
from stages.scoring.lines import Line
from stages.scoring.metrics import SIZES, size_classes

ATTENTION_EDGES = np.linspace(0, 1, 21)
RATIO_EDGES = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1])


class RatioBin(NamedTuple):
    box_ratio: float  # the mean of its boxes
    attention: float
    expressions: int


def intervals(lines: Sequence[Line]) -> dict[str, Interval]:
    """95% intervals, in per cent, for each score that varies between pictures."""
    if not lines:
        return {}
    has_matches = any("true_boxes" in line for line in lines)
    names = [name for name in MEASURES if has_matches or name not in MATCH_METRICS]
    columns = {name: measure(lines, name) for name in names}
    sizes = size_classes([line["true_xyxy"] or [0] * 4 for line in lines])
    for number, size in enumerate(SIZES):
        columns[f"acc_{size}"] = np.where(sizes == number, columns["acc50"], np.nan)
    ids, values = [line["image_id"] for line in lines], np.column_stack(list(columns.values()))
    found = zip(columns, intervals_of_means(ids, values), strict=True)
    return {name: interval for name, interval in found if interval}


def rho_by_layer(lines: Sequence[Line]) -> np.ndarray:
    """Spearman's rho between in-box attention and IoU; NaN where either is constant."""
    ious = np.array([line["iou"] for line in lines], np.float64)
    ranks = np.array([_centred_ranks(each) for each in (*_attention(lines).T, ious)])
    with np.errstate(invalid="ignore"):
        ranks /= np.linalg.norm(ranks, axis=1, keepdims=True)
    return np.asarray(ranks[:-1] @ ranks[-1])


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Ties share a rank. Importing torch or scipy for this would double the report's time."""
    _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(ties) - ties / 2)[places] - len(values) / 2)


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
