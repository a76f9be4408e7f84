"""What words of place and size mean among boxes, for writing phrases and for reading them."""

from collections.abc import Sequence

import numpy as np

# The axis along which each side lies, and its direction.
SIDES = {"left": (0, -1), "right": (0, 1), "top": (1, -1), "bottom": (1, 1)}


def centres(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def sizes(xyxy: np.ndarray) -> np.ndarray:
    return np.maximum(xyxy[..., 2:] - xyxy[..., :2], 1e-6)


def enclosing(xyxy: np.ndarray) -> np.ndarray:
    return np.concatenate([xyxy[:, :2].min(axis=0), xyxy[:, 2:].max(axis=0)])


def overlaps(xyxy: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each box's IoU with `box`, and the share of its own area that lies inside that."""
    sides = np.minimum(xyxy[:, 2:], box[2:]) - np.maximum(xyxy[:, :2], box[:2])
    shared, own = sides.clip(0).prod(axis=1), sizes(xyxy).prod(axis=1)
    return shared / (own + sizes(box).prod() - shared), shared / own


def standing(xyxy: np.ndarray, order: str) -> np.ndarray:
    """How well each box, in fractions of the picture, fits a word such as "left" or "large"."""
    if order in SIDES:
        axis, direction = SIDES[order]
        return direction * (centres(xyxy)[..., axis] - 0.5)
    width, height = np.moveaxis(np.log(sizes(xyxy)), -1, 0)
    return {
        "middle": -np.linalg.norm(centres(xyxy) - 0.5, axis=-1),
        "front": xyxy[..., 3],
        "back": -xyxy[..., 3],
        "large": width + height,
        "small": -width - height,
        "tall": height,
        "wide": width,
        "long": np.maximum(width, height),
    }[order]


def gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[N, M]: the distance between each pair's nearest edges, and 0 where they overlap."""
    apart = abs(centres(first)[:, None] - centres(second))
    apart -= (sizes(first)[:, None] + sizes(second)) / 2
    return np.asarray(np.linalg.norm(apart.clip(0), axis=-1))


def alone_beyond(offsets: Sequence[float], margin: float) -> int | None:
    """The one that is clearly past a line, if it has look-alikes and all are clearly before it."""
    beyond = [number for number, offset in enumerate(offsets) if offset > 0]
    is_clear = len(offsets) > 1 and all(abs(offset) >= margin for offset in offsets)
    return beyond[0] if is_clear and len(beyond) == 1 else None
