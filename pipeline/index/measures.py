"""All that the data stages learn from one picture's pixels."""

from typing import NamedTuple

from ..common.errors import DataError
from ..common.fingerprints import Fingerprint, take_fingerprint
from ..common.pictures import decode_picture, exif_orientation
from .sketches import take_sketch

LOSSLESS = (b"\x89PNG", b"BM", b"P5", b"P6")  # how PNG, BMP, PGM and PPM files start


class Measures(NamedTuple):
    width: int
    height: int
    orientation: int  # EXIF's, 1 to 8. The width and height are the upright picture's.
    fingerprint: Fingerprint
    lossless: bool
    sketch: bytes


def measure_each(files: list[tuple[str, bytes]]) -> list[Measures | DataError]:
    return [_measure(name, data) for name, data in files]


def _measure(name: str, data: bytes) -> Measures | DataError:
    try:
        picture = decode_picture(data, name)
    except DataError as error:
        return DataError(str(error))  # without the traceback, which holds the pixels
    fingerprint = take_fingerprint(data, picture)
    sketch = take_sketch(picture, fine=not fingerprint.landmarks)
    lossless = data.startswith(LOSSLESS)
    return Measures(*picture.size, exif_orientation(data), fingerprint, lossless, sketch)
