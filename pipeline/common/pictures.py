"""Turn a picture file's bytes into the pixels that a viewer shows."""

import hashlib
import io
import warnings

from PIL import ExifTags, Image, ImageOps

from .errors import DataError

MAX_PIXELS = 100_000_000
# Named, so that a stray EPS or PDF is never handed to an outside program.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM")


def decode_picture(data: bytes, name: str) -> Image.Image:
    """Return the picture upright and in RGB, with any transparency laid over white."""
    too_large = f"{name} is over the limit of {MAX_PIXELS // 1_000_000} megapixels"
    try:
        picture = _open(data)
        if picture.width * picture.height > MAX_PIXELS:
            raise DataError(f"{too_large} ({picture.width} x {picture.height})")
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        return _to_rgb(picture)
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise DataError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise DataError(f"{name} is not a readable picture ({', '.join(FORMATS)})") from error
    except Exception as error:  # Pillow's decoders raise many types for damaged input.
        raise DataError(f"{name} is a corrupt picture: {error}") from error


def is_plain_jpeg(data: bytes) -> bool:
    """Whether this is an RGB JPEG with no EXIF rotation, so any reader sees the same pixels."""
    try:
        picture = _open(data)
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
    return picture.format == "JPEG" and picture.mode == "RGB" and orientation == 1


def content_id(data: bytes) -> int:
    """An id for a picture that has none. 52 bits, so that any JSON reader keeps it exact."""
    return int(hashlib.sha256(data).hexdigest()[:13], 16)


def _open(data: bytes) -> Image.Image:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # MAX_PIXELS decides.
        return Image.open(io.BytesIO(data), formats=FORMATS)


def _to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):
        # Pillow clips 16-bit grey at 255, which would turn nearly all of it white.
        picture = picture.convert("I").point(lambda value: value / 257).convert("L")
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
