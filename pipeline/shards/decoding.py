"""Decodes a sample's JPEG, alike for training and for scoring."""

import io

import numpy as np
import simplejpeg
from PIL import Image


def decode_sample(jpeg: bytes) -> np.ndarray:
    """uint8 [height, width, 3]: Pillow's pixels exactly, without its two copies.

    A shard's JPEG is upright sRGB, so nothing of `decode_picture` is left to do.
    """
    try:
        return simplejpeg.decode_jpeg(jpeg)
    except ValueError:  # It refuses rare chroma layouts and harmless faults that Pillow reads.
        return np.array(Image.open(io.BytesIO(jpeg), formats=["JPEG"]))
