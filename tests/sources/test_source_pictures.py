import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from source_kit import encode, photo

from pipeline.common.errors import DataError
from pipeline.common.pictures import decode_picture, is_plain_jpeg


def rotated(picture, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(picture, exif=exif, quality=95)


def palette_with_transparency():
    picture = Image.new("P", (8, 8), 0)
    picture.putpalette([0, 0, 0])
    return encode(picture, "PNG", transparency=0)


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (encode(Image.new("L", (8, 8), 90)), (90, 90, 90)),
        (encode(Image.new("CMYK", (8, 8), (0, 255, 255, 0))), (255, 0, 0)),
        (encode(Image.new("RGBA", (8, 8), (0, 0, 255, 128)), "PNG"), (127, 127, 255)),
        (encode(Image.new("LA", (8, 8), (0, 0)), "PNG"), (255, 255, 255)),
        (encode(Image.new("I;16", (8, 8), 90 * 257), "PNG"), (90, 90, 90)),
        (encode(Image.new("RGB", (8, 8), (9, 99, 199)), "WEBP", lossless=True), (9, 99, 199)),
        (palette_with_transparency(), (255, 255, 255)),
    ],
    ids=["grey", "cmyk", "alpha", "grey-alpha", "16-bit", "webp", "palette"],
)
def test_any_picture_becomes_rgb(data, colour):
    picture = decode_picture(data, "x")
    assert picture.mode == "RGB"
    assert picture.getpixel((3, 3)) == pytest.approx(colour, abs=2)
    assert not is_plain_jpeg(data)


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied(orientation, turns):
    upright = np.zeros((32, 48, 3), np.uint8)
    upright[:16, :16] = 255
    data = rotated(Image.fromarray(np.rot90(upright, turns)), orientation)
    assert np.abs(np.asarray(decode_picture(data, "x"), int) - upright).max() < 8
    assert is_plain_jpeg(data) == (orientation == 1)


@pytest.mark.parametrize("data", [b"", b"<html>404</html>", photo(0)[:100], photo(0)[:-300]])
def test_an_unreadable_picture_is_named(data):
    with pytest.raises(DataError, match=r"^my photo\.jpg is"):
        decode_picture(data, "my photo.jpg")


@pytest.mark.parametrize("side", [10_001, 60_000])
def test_a_huge_picture_is_refused_from_its_header(side):
    png = encode(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    data = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    with pytest.raises(DataError, match=r"big\.png is over the limit of 100 megapixels"):
        decode_picture(data, "big.png")
