"""Opens a picture as a viewer would show it."""

import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from .errors import ModelError

MAX_PIXELS = 100_000_000
# Named, so that a stray EPS or PDF is never handed to an outside program.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM")
PictureSource = str | Path | bytes | Image.Image | np.ndarray


def open_picture(source: PictureSource) -> Image.Image:
    """An upright RGB picture from a path, a file's bytes, a PIL image or a uint8 array."""
    name = str(source) if isinstance(source, str | Path) else "the picture"
    try:
        if isinstance(source, str | Path | bytes):
            content = io.BytesIO(source) if isinstance(source, bytes) else source
            with Image.open(content, formats=FORMATS) as file:
                return _upright_rgb(file, name)
        return _upright_rgb(source if isinstance(source, Image.Image) else _wrap(source), name)
    except Image.DecompressionBombError:
        raise ModelError(f"{name} is over the limit of 100 megapixels") from None
    except FileNotFoundError:
        raise ModelError(f"{name} does not exist") from None
    except (OSError, SyntaxError) as error:
        raise ModelError(f"{name} cannot be read as a picture: {error}") from None


def _wrap(source: np.ndarray) -> Image.Image:
    array = np.asarray(source)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise ModelError(
            "a picture array is uint8 [height, width] or [height, width, 3 or 4] in RGB order; "
            f"this one is {array.dtype} {list(array.shape)}"
        )
    return Image.fromarray(array)


def _upright_rgb(image: Image.Image, name: str) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise ModelError(f"{name} is over the limit of 100 megapixels")
    if not image.width * image.height:
        raise ModelError(f"{name} has no pixels")
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:  # or it would copy every picture
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # convert() would clip these, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
