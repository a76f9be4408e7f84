"""What `explain` returns. It needs no torch, so that drawing it does not."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class MergeMaps:
    """One reduction of the tokens. Every array is [height, width]."""

    layer: int
    tokens: np.ndarray  # the token that each pixel belongs to afterwards
    patches: np.ndarray  # how many patches that token stands for
    weights: np.ndarray | None  # the text-aware weights beforehand, if the reduction has any
    tokens_before: int
    tokens_after: int


@dataclass(frozen=True)
class Explanation:
    """The maps span the whole picture and no padding, at the size at which the model saw it."""

    text: str
    bbox_xyxy: tuple[float, ...]  # in the upright picture's own pixels
    attention: np.ndarray  # [layers, height, width]; each layer sums to 1
    merges: list[MergeMaps]
