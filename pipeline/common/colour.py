"""Converts a picture of any mode and ICC profile to 8-bit sRGB."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

from .bit_depth import to_eight_bits

# Makers' sRGB profiles differ by rounding. One that moves no level by more than this is sRGB.
SRGB_TOLERANCE = 2
PROBE_LEVELS = (0, 16, 64, 128, 192, 255)


def to_srgb(picture: Image.Image) -> Image.Image:
    """With any transparency laid over white. A picture that needs nothing is returned itself."""
    profile, metadata = picture.info.get("icc_profile"), picture.info
    result = picture
    if picture.mode.startswith(("I", "F")):
        result = to_eight_bits(np.asarray(picture)[..., None])
    if result.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        result = Image.alpha_composite(white, result.convert("RGBA"))
    if profile:
        mode = "CMYK" if picture.mode == "CMYK" else Image.getmodebase(picture.mode)
        mode = "RGB" if mode == "P" else mode
        if transform := _transform_from(profile, mode):
            result = transform.apply(result.convert(mode))
    if result.mode != "RGB":
        result = result.convert("RGB")
    if result is not picture:
        result.info = {
            k: v for k, v in metadata.items() if k not in ("icc_profile", "transparency")
        }
    return result


def needs_conversion(picture: Image.Image) -> bool:
    """Whether an RGB picture's profile changes its colours."""
    profile = picture.info.get("icc_profile")
    return bool(profile and _transform_from(profile, "RGB"))


@lru_cache(maxsize=16)
def _transform_from(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB, and for a profile that is damaged or of another mode, which viewers ignore."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    colours = np.array(list(product(PROBE_LEVELS, repeat=Image.getmodebands(mode))), np.uint8)
    probe = Image.frombytes(mode, (len(colours), 1), colours.tobytes())
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > SRGB_TOLERANCE else None
