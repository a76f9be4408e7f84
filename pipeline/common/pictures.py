"""The one decoder: a picture file's bytes become upright 8-bit sRGB, to train on or to predict."""

import hashlib
import io
import math
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image

from .bit_depth import to_eight_bits
from .colour import needs_conversion, to_srgb
from .errors import DataError
from .jpeg import END_OF_IMAGE, START_OF_IMAGE, lacks_only_end_marker
from .tiff import TIFF_SIGNATURES, first_page, needs_tifffile, read_bands

MAX_PIXELS = 100_000_000
MOST_PIXEL_BYTES = 8  # four bands of 16 bits
# Named, so that a stray EPS or PDF is never handed to an outside program.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF", "PPM")
JPEG_FORMATS = ("JPEG", "MPO")  # Pillow calls a JPEG with a preview or depth map behind it MPO.
PNG_BIT_DEPTH_OFFSET = 24
TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def decode_picture(data: bytes, name: str) -> Image.Image:
    """The picture upright, in sRGB, without metadata, and with any transparency laid over white."""
    return decode_reduced(data, name, None)


def decode_reduced(data: bytes, name: str, max_side: int | None) -> Image.Image:
    """As `decode_picture`, at `reduced_size`. A JPEG is never decoded at full size for that."""
    with _naming_faults(name):
        picture = _upright(_load(data, name, max_side))
    picture.info = {}
    return picture


def normalise_picture(picture: Image.Image, name: str) -> Image.Image:
    """As `decode_picture`, for a picture that the caller opened. That one is left unchanged."""
    with _naming_faults(name):
        _check_size(*picture.size, name)
        picture.load()
        return _upright(picture)


def check_header(data: bytes, name: str, max_pixels: int = MAX_PIXELS) -> None:
    """Refuse, without decoding it, a file that is no picture or that would unpack to too much."""
    with _naming_faults(name, max_pixels):
        if data.startswith(TIFF_SIGNATURES):
            page = first_page(data)
            _check_size(page.imagewidth, page.imagelength, name, max_pixels)
            # A small picture can declare any number of bands, and tiles of any size.
            samples = max(page.size, math.prod(page.chunks))
            if samples * np.max(page.bitspersample) / 8 > MOST_PIXEL_BYTES * max_pixels:
                raise DataError(f"{_too_large(name, max_pixels)}, counting its bands and tiles")
        else:
            _check_size(*open_stored(data).size, name, max_pixels)


def reduced_size(width: int, height: int, max_side: int | None) -> tuple[int, int]:
    if max_side is None or max(width, height) <= max_side:
        return width, height
    scale = max_side / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def is_plain_jpeg(data: bytes) -> bool:
    """Whether this is an upright sRGB JPEG, which shows the same pixels without its metadata."""
    try:
        picture = open_stored(data)
        is_rgb_jpeg = picture.format in JPEG_FORMATS and picture.mode == "RGB"
        return is_rgb_jpeg and _orientation(picture) == 1 and not needs_conversion(picture)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False


def exif_orientation(data: bytes) -> int:
    """The EXIF orientation, 1 to 8, that `decode_picture` applies. 1 if there is none to read."""
    try:
        if data.startswith(TIFF_SIGNATURES):
            return int(first_page(data).tags.valueof("Orientation", 1))
        return _orientation(open_stored(data))
    except (OSError, ValueError, SyntaxError, IndexError, Image.DecompressionBombError):
        return 1


def content_id(data: bytes) -> int:
    """An id for a picture that has none. 52 bits, so that any JSON reader keeps it exact."""
    return int(hashlib.sha256(data).hexdigest()[:13], 16)


def open_stored(data: bytes) -> Image.Image:
    """The file as Pillow opens it: not yet decoded, turned or converted."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # MAX_PIXELS decides.
        return Image.open(io.BytesIO(data), formats=FORMATS)


def _load(data: bytes, name: str, max_side: int | None) -> Image.Image:
    """The decoded pixels, with the orientation and the profile that are still to be applied."""
    if data.startswith(TIFF_SIGNATURES) and needs_tifffile(page := first_page(data)):
        _check_size(page.imagewidth, page.imagelength, name)
        return _reduce(read_bands(page, name), max_side)
    picture = open_stored(data)
    _check_size(*picture.size, name)
    if _has_deep_colour(picture, data):
        return _reduce(_read_deep_colour(picture, data), max_side)
    try:
        return _reduce(picture, max_side)
    except OSError:
        if data.startswith(START_OF_IMAGE) and lacks_only_end_marker(data):
            return _reduce(open_stored(data + END_OF_IMAGE), max_side)
        raise


def _reduce(picture: Image.Image, max_side: int | None) -> Image.Image:
    if picture.format not in JPEG_FORMATS:
        picture.load()  # which turns a TIFF, and so may swap its sides
    size = reduced_size(*picture.size, max_side)
    if size == picture.size:
        picture.load()
        return picture
    # A JPEG is decoded at 1/2, 1/4 or 1/8, where its last pixel may reach past the picture.
    _, extent = picture.draft(None, size) or (None, None)
    if picture.mode not in ("RGB", "L", "CMYK") or picture.has_transparency_data:
        picture = to_srgb(picture)
    return picture.resize(size, Image.Resampling.BICUBIC, box=extent)


def _has_deep_colour(picture: Image.Image, data: bytes) -> bool:
    """Of 16-bit colour Pillow keeps only the high byte, which may be nearly empty."""
    if picture.mode not in ("RGB", "RGBA"):
        return False
    if picture.format == "PPM":
        arguments = picture.tile[0].args  # type: ignore[attr-defined]
        return isinstance(arguments, tuple) and arguments[-1] > 255  # the header's maximum
    return picture.format == "PNG" and data[PNG_BIT_DEPTH_OFFSET] == 16


def _read_deep_colour(header: Image.Image, data: bytes) -> Image.Image:
    if header.format == "PNG":
        from imagecodecs import png_decode  # slow to import, and seldom needed

        samples = png_decode(data)
    else:
        codec, _, offset, _ = header.tile[0]  # type: ignore[attr-defined]
        count = 3 * header.width * header.height
        if codec == "ppm_plain":
            samples = np.array(re.sub(rb"#.*", b"", data[offset:]).split()[:count], np.uint16)
        else:
            samples = np.frombuffer(data, ">u2", count, offset).astype(np.uint16)
        samples = samples.reshape(header.height, header.width, 3)
    has_alpha = samples.shape[2] % 2 == 0
    picture = to_eight_bits(*((samples[..., :-1], samples[..., -1]) if has_alpha else (samples,)))
    _orientation(header)  # which finds a PNG's EXIF even behind its pixels
    picture.info = {key: value for key, value in header.info.items() if key != "transparency"}
    return picture


def _upright(picture: Image.Image) -> Image.Image:
    """In sRGB. Pillow's exif_transpose rewrites the EXIF, and fails on a tag of a wrong type."""
    turn = TURNS.get(_orientation(picture))
    picture = to_srgb(picture)
    if turn is None:
        return picture
    picture = picture.transpose(turn)
    picture.info = {}
    return picture


def _orientation(picture: Image.Image) -> int:
    try:
        orientation = picture.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # Viewers pass over a damaged EXIF too.
        return 1
    return int(orientation) if orientation in range(1, 9) else 1  # type: ignore[arg-type]


def _check_size(width: int, height: int, name: str, max_pixels: int = MAX_PIXELS) -> None:
    if width * height > max_pixels:
        raise DataError(f"{_too_large(name, max_pixels)} ({width} x {height})")
    if not width * height:
        raise DataError(f"{name} has no pixels")


def _too_large(name: str, max_pixels: int) -> str:
    return f"{name} is over the limit of {max_pixels // 1_000_000} megapixels"


@contextmanager
def _naming_faults(name: str, max_pixels: int = MAX_PIXELS) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise DataError(_too_large(name, max_pixels)) from error
    except Image.UnidentifiedImageError as error:
        known = ", ".join(FORMATS)
        raise DataError(f"{name} cannot be read as a picture: it is none of {known}") from error
    except Exception as error:  # The decoders raise many types for damaged input.
        raise DataError(f"{name} is a corrupt picture: {error}") from error
