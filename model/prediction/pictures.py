"""Opens whatever a caller gives as a picture, with the decoder that training uses."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ..errors import ModelError

# In a workspace `pipeline` is a top-level package; when installed, it lies under `tobvg`.
if TYPE_CHECKING or __package__ == "model.prediction":
    from pipeline.common.errors import DataError
    from pipeline.common.pictures import decode_picture, normalise_picture
else:
    from ...pipeline.common.errors import DataError
    from ...pipeline.common.pictures import decode_picture, normalise_picture

PictureSource = str | Path | bytes | Image.Image | np.ndarray
UNNAMED = "the picture"


def open_picture(source: PictureSource, name: str = UNNAMED) -> Image.Image:
    """An upright sRGB picture from a path, a file's bytes, a PIL image or a uint8 array."""
    try:
        if isinstance(source, str | Path):
            return decode_picture(read_file(source), str(source))
        if isinstance(source, bytes):
            return decode_picture(source, name)
        picture = source if isinstance(source, Image.Image) else _from_array(source)
        return normalise_picture(picture, name)
    except DataError as error:
        raise ModelError(str(error)) from None


def read_file(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except FileNotFoundError:
        raise ModelError(f"{path} does not exist") from None
    except OSError as error:
        raise ModelError(f"{path} cannot be read as a picture: {error.strerror}") from None


def _from_array(source: np.ndarray) -> Image.Image:
    array = np.asarray(source)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise ModelError(
            "a picture array is uint8 [height, width] or [height, width, 3 or 4] in RGB order; "
            f"this one is {array.dtype} {list(array.shape)}"
        )
    return Image.fromarray(array)
