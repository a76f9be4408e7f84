"""From a sample's pixels to those of the original picture."""

from collections.abc import Mapping, Sequence
from typing import Any

DECIMALS = 9  # far below a pixel, and above the rounding errors of scaling there and back


def box_in_original(sample: Mapping[str, Any], box_xyxy: Sequence[float]) -> list[float]:
    """A box in the sample's picture, in the original's pixels: its crop, flip and scale undone."""
    left, top, right, bottom = sample["window_xyxy"]
    x_scale, y_scale = (right - left) / sample["width"], (bottom - top) / sample["height"]
    x1, y1, x2, y2 = map(float, box_xyxy)
    x1, y1, x2, y2 = x1 * x_scale, y1 * y_scale, x2 * x_scale, y2 * y_scale
    x1, x2 = (right - x2, right - x1) if sample["flipped"] else (left + x1, left + x2)
    box = [x1, top + y1, x2, top + y2]
    return box if x_scale == y_scale == 1 else [round(edge, DECIMALS) for edge in box]


def is_cropped(sample: Mapping[str, Any]) -> bool:
    return bool(sample["window_xyxy"] != [0, 0, *sample["original_size"]])
