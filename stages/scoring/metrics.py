"""The scores of a split, from its predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

THRESHOLDS = (50, 60, 70, 80, 90)
SIZES = ("small", "medium", "large")
SMALL_AREA, LARGE_AREA = 128**2, 256**2
# Means over all of a split's expressions, so that splits pool by their counts.
MEANS = (*(f"acc{n}" for n in THRESHOLDS), "miou", "acc50_text_blind", "merges_in_box", "box_share")
METRICS = (*MEANS, *(f"acc_{name}" for name in SIZES))
Scores = dict[str, dict[str, Any]]  # by split, then by metric


def box_area(xyxy: np.ndarray) -> np.ndarray:
    return np.clip(xyxy[..., 2:] - xyxy[..., :2], 0, None).prod(axis=-1)


def box_iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """IoU of xyxy boxes, in float64 and without torch; `second` must have an area."""
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    low = np.maximum(first[..., :2], second[..., :2])
    shared = np.clip(np.minimum(first[..., 2:], second[..., 2:]) - low, 0, None).prod(axis=-1)
    return shared / (box_area(first) + box_area(second) - shared)


def accuracy(ious: ArrayLike, threshold: int = 50) -> float:
    """The per cent whose IoU is strictly above `threshold` per cent."""
    return float(100 * np.mean(np.asarray(ious) > threshold / 100))


def size_classes(true_xyxy: ArrayLike) -> np.ndarray:
    """Each box's index in SIZES, by its area in the original's pixels."""
    area = box_area(np.asarray(true_xyxy, np.float64))
    return (area >= SMALL_AREA).astype(int) + (area > LARGE_AREA)


def split_metrics(
    lines: Sequence[dict[str, Any]], blind_box: np.ndarray | None, excluded: int = 0
) -> dict[str, float | None]:
    """A score with no expression behind it is None."""
    ious = np.array([line["iou"] for line in lines])
    truths = np.array([line["true_xyxy"] for line in lines]).reshape(-1, 4)
    sizes = np.array([line["image_size"] * 2 for line in lines]).reshape(-1, 4)
    classes = size_classes(truths)

    def scored(values: np.ndarray, threshold: int = 50) -> float | None:
        return round(accuracy(values, threshold), 4) if len(values) else None

    def mean(key: str) -> float | None:
        values = [line[key] for line in lines if line.get(key) is not None]
        return round(float(100 * np.mean(values)), 4) if values else None

    return {
        "expressions": len(lines),
        "excluded": excluded,
        **{f"acc{threshold}": scored(ious, threshold) for threshold in THRESHOLDS},
        "miou": mean("iou"),
        **{f"acc_{name}": scored(ious[classes == n]) for n, name in enumerate(SIZES)},
        "acc50_text_blind": None
        if blind_box is None
        else scored(box_iou(blind_box * sizes, truths)),
        "merges_in_box": mean("merges_in_box"),
        "box_share": mean("box_ratio"),
    }


def pooled(scores: Scores, metric: str) -> float | None:
    """One of MEANS over all the splits' expressions."""
    scored = [each for each in scores.values() if each.get(metric) is not None]
    if metric not in MEANS or not scored:
        return None
    return float(
        np.average([s[metric] for s in scored], weights=[s["expressions"] for s in scored])
    )
