"""The resize of training, to the last bit, without torch.

ONNX's Resize and Pillow round their weights otherwise. That changes one pixel in 250 by a level,
which is enough to move some boxes by many pixels.
"""

import math

import numpy as np

from ..frames import Frame

CUBIC_SLOPE = -0.5
WEIGHT_BITS, MOST_FRACTION_BITS = 15, 22  # torch's weights are int16


def resize(rgb: np.ndarray, frame: Frame) -> np.ndarray:
    """As `preprocessing.resized`, from and to uint8 [height, width, 3]."""
    for length in (frame.width, frame.height):
        rgb = _resize_rows(np.ascontiguousarray(rgb.swapaxes(0, 1)), length, frame.resample)
    return rgb


def _resize_rows(pixels: np.ndarray, new: int, mode: str) -> np.ndarray:
    if new == len(pixels):
        return pixels
    taps, weights = _kernel(len(pixels), new, mode)
    fits = (
        n for n in range(MOST_FRACTION_BITS, 0, -1) if weights.max() * 2**n + 0.5 < 2**WEIGHT_BITS
    )
    bits = next(fits)
    whole = (weights * 2**bits + np.copysign(0.5, weights)).astype(np.int32)
    total = np.full((new, *pixels.shape[1:]), 2 ** (bits - 1), np.int32)
    for rows, own in zip(taps, whole, strict=True):
        total += pixels[rows] * own[:, None, None]
    return (total >> bits).clip(0, 255).astype(np.uint8)


def _kernel(old: int, new: int, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """The old rows [taps, new] that each new one reads, and their weights."""
    scale = old / new
    reach = max(scale, 1) * (2 if mode == "bicubic" else 1)
    centres = scale * (np.arange(new) + 0.5)
    first, end = ((centres + side + 0.5).astype(int).clip(0, old) for side in (-reach, reach))
    taps = first + np.arange(2 * math.ceil(reach) + 1)[:, None]
    x = abs((taps - centres + 0.5) * (1 / max(scale, 1)))
    weights = (1 - x).clip(0)
    if mode == "bicubic":
        near = ((CUBIC_SLOPE + 2) * x - (CUBIC_SLOPE + 3)) * x * x + 1
        weights = np.where(x < 1, near, CUBIC_SLOPE * (((x - 5) * x + 8) * x - 4) * (x < 2))
    weights *= taps < end
    return taps.clip(max=old - 1), weights / weights.sum(axis=0)
