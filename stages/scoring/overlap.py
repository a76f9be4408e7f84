"""How far xyxy boxes overlap, in float64 and without torch. The second must have an area."""

import numpy as np
from numpy.typing import ArrayLike


def box_area(xyxy: np.ndarray) -> np.ndarray:
    return _area(xyxy[..., :2], xyxy[..., 2:])


def shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low = np.maximum(first[..., :2], second[..., :2])
    return _area(low, np.minimum(first[..., 2:], second[..., 2:]))


def box_iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    shared, union = _shared_and_union(first, second)
    return shared / union


def generalised_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared, union = _shared_and_union(first, second)
    low = np.minimum(first[..., :2], second[..., :2])
    hull = _area(low, np.maximum(first[..., 2:], second[..., 2:]))
    return shared / union - (hull - union) / hull


def _shared_and_union(first: ArrayLike, second: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    shared = shared_area(first, second)
    return shared, box_area(first) + box_area(second) - shared


def _area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    sides = np.maximum(high - low, 0)
    return np.asarray(sides[..., 0] * sides[..., 1])
