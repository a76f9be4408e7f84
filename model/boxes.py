"""Box maths. Boxes lie along the last dimension and broadcast against each other."""

import torch
from torch import Tensor

TINY_AREA, TINY_SIDE = 1e-12, 1e-3


def cxcywh_to_xyxy(boxes: Tensor) -> Tensor:
    centre, size = boxes.split(2, dim=-1)
    half = size / 2
    return torch.cat([centre - half, centre + half], dim=-1)


def xyxy_to_cxcywh(boxes: Tensor) -> Tensor:
    low, high = boxes[..., :2], boxes[..., 2:]
    return torch.cat([(low + high) / 2, high - low], dim=-1)


def evenly_filled(moments: Tensor) -> Tensor:
    """The box (cxcywh) whose points have these means of x, y, x² and y²."""
    centre = moments[..., :2]
    size = (12 * (moments[..., 2:] - centre**2)).clamp_min(TINY_SIDE**2).sqrt()
    return torch.cat([centre, size], dim=-1)


def area(xyxy: Tensor) -> Tensor:
    return _span(xyxy[..., :2], xyxy[..., 2:])


def intersection(first: Tensor, second: Tensor) -> Tensor:
    return _span(first[..., :2].maximum(second[..., :2]), first[..., 2:].minimum(second[..., 2:]))


def share_inside(inner: Tensor, outer: Tensor) -> Tensor:
    return intersection(inner, outer) / area(inner).clamp_min(TINY_AREA)


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared = intersection(first, second)
    return shared / (area(first) + area(second) - shared).clamp_min(TINY_AREA)


def generalised_iou(first: Tensor, second: Tensor) -> Tensor:
    (low, high), (other_low, other_high) = first.split(2, dim=-1), second.split(2, dim=-1)
    shared = _span(low.maximum(other_low), high.minimum(other_high))
    union = (_span(low, high) + area(second) - shared).clamp_min(TINY_AREA)
    hull = _span(low.minimum(other_low), high.maximum(other_high))
    return shared / union - 1 + union / hull.clamp_min(TINY_AREA)


def _span(low: Tensor, high: Tensor) -> Tensor:
    width, height = (high - low).relu().unbind(dim=-1)
    return width * height
