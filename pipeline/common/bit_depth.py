"""Brings 16-bit, signed and floating-point samples down to 8 bits, so that they can be seen."""

import math

import numpy as np
from PIL import Image

# A picture that spans less than this share of its full scale is stretched to its own range.
WIDE_RANGE = 1 / 3
OUTLIER_PER_CENT = 0.1  # at each end: hot and dead pixels
MEASURED_PIXELS = 1_000_000
FILL_MARGIN = 1 / 8  # of the range, left between the picture's values and a black or white fill


def to_eight_bits(
    samples: np.ndarray, alpha: np.ndarray | None = None, nodata: float | None = None
) -> Image.Image:
    """[height, width, 1 or 3] samples as a picture. The bands share one scale, so hue is kept."""
    bands = [samples if samples.dtype == np.uint8 else _scale(samples, nodata)]
    if alpha is not None:
        opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
        bands.append(_to_bytes(alpha, 0, opaque)[..., None])
    pixels = np.concatenate(bands, axis=2)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _scale(samples: np.ndarray, nodata: float | None) -> np.ndarray:
    low, high, margins = _measure_range(samples, nodata)
    full_scales = (1, 255, 65535) if samples.dtype.kind == "f" else (255, 65535)
    full = next((scale for scale in full_scales if low >= 0 and high <= scale), None)
    if full and (high == low or high - low >= WIDE_RANGE * full):
        # 16 bits keep their high byte, as other programs do.
        return _to_bytes(samples, *((127.5, 65407.5) if full == 65535 else (0, full)))
    span = high - low or 1
    return _to_bytes(samples, low - margins[0] * span, low + span + margins[1] * span)


def _measure_range(
    samples: np.ndarray, nodata: float | None
) -> tuple[float, float, tuple[float, float]]:
    """The lowest and highest value that matter, and the margin to leave beyond each.

    Borders, burnt-in text and gaps are filled with the type's extremes or with `nodata`. Counting
    those would flatten the rest.
    """
    step = math.ceil(math.sqrt(samples[..., 0].size / MEASURED_PIXELS))
    pixels = samples[::step, ::step].reshape(-1, samples.shape[2])
    limits = np.finfo(samples.dtype) if samples.dtype.kind == "f" else np.iinfo(samples.dtype)
    filled = ~np.isfinite(pixels).all(axis=1)
    for fill in (limits.min, limits.max, nodata):
        if fill is not None:
            filled |= (pixels == fill).all(axis=1)
    if not filled.all():
        values = pixels[~filled].astype(np.float64)
        low, high = np.percentile(values, (OUTLIER_PER_CENT, 100 - OUTLIER_PER_CENT)).tolist()
        if low < high:
            fills = pixels[filled]
            black, white = not (fills >= low).all(), bool((fills > high).any())
            return low, high, (FILL_MARGIN * black, FILL_MARGIN * white)
    # Nearly all of it is one value, so the few others are the content.
    finite = samples[np.isfinite(samples)]
    return (float(finite.min()), float(finite.max()), (0, 0)) if finite.size else (0, 0, (0, 0))


def _to_bytes(samples: np.ndarray, black: float, white: float) -> np.ndarray:
    levels = samples.astype(np.result_type(samples.dtype, np.float32))
    np.clip(levels, black, white, out=levels)
    levels -= black
    levels *= 255 / (white - black)
    return np.rint(np.nan_to_num(levels, copy=False), out=levels).astype(np.uint8)
