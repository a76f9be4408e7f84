"""How a picture's views are compressed."""

from dataclasses import dataclass

import cv2
import numpy as np

ORIGINAL_QUALITY, VIEW_QUALITY = 95, 90
# A JPEG over this side is taken for a photo. Its views hold colour at half resolution, as cameras'
# files do, and so decode much faster. In an icon or a screenshot, fine colour would bleed.
PHOTO_ABOVE = 256
PHOTO_VIEW_QUALITY = 85
# Past this side every preset shrinks a picture to under half, which averages out coarser coding.
COMPACT_ABOVE = 1280
COMPACT_ORIGINAL_QUALITY = 85
COMPACT_VIEW_QUALITIES = (80, 70, 55, 40)  # the first that keeps a view within its budget
VIEW_BYTES_PER_PIXEL = 1 / 16  # of a square of max_side: 262 kB at 2048


@dataclass(frozen=True)
class Encoding:
    quality: int
    subsampled: bool  # 4:2:0, or else 4:4:4

    def encode(self, rgb: np.ndarray) -> bytes:
        options = {
            cv2.IMWRITE_JPEG_QUALITY: self.quality,
            cv2.IMWRITE_JPEG_SAMPLING_FACTOR: cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420
            if self.subsampled
            else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
            cv2.IMWRITE_JPEG_OPTIMIZE: 1,
        }
        flat = [number for option in options.items() for number in option]
        return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), flat)[1].tobytes()


def original_encoding(rgb: np.ndarray, reduced: bool) -> Encoding:
    """For view 0, where that cannot be the file's own bytes."""
    compact = reduced and max(rgb.shape[:2]) > COMPACT_ABOVE
    return Encoding(COMPACT_ORIGINAL_QUALITY if compact else ORIGINAL_QUALITY, subsampled=compact)


def view_encoding(rgb: np.ndarray, max_side: int | None, from_jpeg: bool) -> Encoding:
    """For the augmented views of this whole picture."""
    side = max(rgb.shape[:2])
    if max_side is None or side <= COMPACT_ABOVE:
        photo = from_jpeg and side > PHOTO_ABOVE
        return Encoding(PHOTO_VIEW_QUALITY if photo else VIEW_QUALITY, subsampled=photo)
    *finer, coarsest = (Encoding(quality, subsampled=True) for quality in COMPACT_VIEW_QUALITIES)
    budget = VIEW_BYTES_PER_PIXEL * max_side**2
    return next((each for each in finer if len(each.encode(rgb)) <= budget), coarsest)
