"""TIFFs that Pillow refuses or misreads: deep, signed, floating-point, planar and multiband."""

import io
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from .bit_depth import to_eight_bits
from .errors import DataError

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Values of the tags PhotometricInterpretation, SampleFormat and ExtraSamples.
MIN_IS_WHITE, MIN_IS_BLACK, RGB = 0, 1, 2
UNSIGNED = 1
PREMULTIPLIED_ALPHA, PLAIN_ALPHA = 1, 2

Page = Any  # a tifffile.TiffPage


def first_page(data: bytes) -> Page:
    import tifffile  # slow to import, and seldom needed

    return tifffile.TiffFile(io.BytesIO(data)).pages.first


def needs_tifffile(page: Page) -> bool:
    if page.photometric not in (MIN_IS_WHITE, MIN_IS_BLACK, RGB):
        return False
    if page.sampleformat != UNSIGNED or np.max(page.bitspersample) > 8:
        return True
    return bool(page.extrasamples) or page.samplesperpixel > (4 if page.photometric == RGB else 1)


def read_bands(page: Page, name: str) -> Image.Image:
    """One band is grey and three are RGB. The orientation and the profile are in its `info`."""
    if page.dtype is None or page.dtype.kind not in "uif":
        kind = page.dtype or f"{page.bitspersample}-bit"
        raise DataError(f"{name} has {kind} samples; save it with integers or real numbers")
    has_alpha = page.extrasamples[-1:] in ((PREMULTIPLIED_ALPHA,), (PLAIN_ALPHA,))
    bands = 3 if page.photometric == RGB else page.samplesperpixel - has_alpha
    if bands not in (1, 3):
        raise DataError(
            f"{name} has {bands} bands of {page.dtype} and does not say which to show; "
            "save one band, or three as red, green and blue"
        )
    if page.imagedepth > 1:
        raise DataError(f"{name} is a volume of {page.imagedepth} slices; save one slice")
    # Of the axes [plane, depth, height, width, sample], either plane or sample holds the bands.
    samples = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, 2)
    samples = samples.reshape(page.imagelength, page.imagewidth, -1)
    picture = to_eight_bits(
        samples[..., :bands],
        alpha=samples[..., -1] if has_alpha else None,
        nodata=page.nodata if "GDAL_NODATA" in page.tags else None,
    )
    if page.photometric == MIN_IS_WHITE:
        picture = picture.point([*range(255, -1, -1)] * bands + [*range(256)] * has_alpha)
    if page.extrasamples[-1:] == (PREMULTIPLIED_ALPHA,):
        premultiplied = Image.frombytes(picture.mode[:-1] + "a", picture.size, picture.tobytes())
        picture = premultiplied.convert(picture.mode)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
    picture.info = {"exif": exif.tobytes(), "icc_profile": page.iccprofile}
    return picture
