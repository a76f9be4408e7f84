"""Works on a JPEG's segments, which leaves its compressed pixels as they are."""

import re
from collections.abc import Iterator

import simplejpeg

START_OF_IMAGE, END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
START_OF_SCAN, JFIF, ADOBE = 0xDA, 0xE0, 0xEE
FIRST_METADATA_MARKER = 0xE0  # From here on they are APPn, reserved ones and the comment.
PROGRESSIVE_FRAMES = (0xC2, 0xCA)
COEFFICIENTS = 64
# Not 0xFF 0x00, which is data, nor the markers that have no length: TEM, the restarts and SOI.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")


def strip_metadata(jpeg: bytes) -> bytes:
    """Without EXIF, XMP, IPTC, profile, comments, thumbnails and whatever follows the picture."""
    kept = [START_OF_IMAGE]
    for marker, segment in _segments(jpeg):
        # The JFIF and Adobe headers stay, as they say how the three components are coded.
        if marker < FIRST_METADATA_MARKER:
            kept.append(segment)
        elif marker == JFIF and segment[4:9] == b"JFIF\0" and len(segment) >= 18:
            kept.append(b"\xff\xe0\x00\x10" + segment[4:16] + b"\0\0")  # a 0 x 0 thumbnail
        elif marker == ADOBE and segment[4:9] == b"Adobe" and len(segment) >= 16:
            kept.append(b"\xff\xee\x00\x0e" + segment[4:16])
    return b"".join([*kept, END_OF_IMAGE])


def lacks_only_end_marker(jpeg: bytes) -> bool:
    """Whether a JPEG that ends too soon still holds all of its pixels."""
    try:
        # Unlike Pillow, this decoder reports a scan that stops short.
        simplejpeg.decode_jpeg(strip_metadata(jpeg), strict=True)
    except ValueError:
        return False
    return _has_every_scan(jpeg)


def _has_every_scan(jpeg: bytes) -> bool:
    """A progressive file that is cut between two scans decodes without complaint, but blurred."""
    frame, finished = b"", 0
    for marker, segment in _segments(jpeg):
        if marker in PROGRESSIVE_FRAMES:
            frame = segment
        elif marker == START_OF_SCAN:
            components = segment[4]
            first, last, bits = segment[5 + 2 * components : 8 + 2 * components]
            if bits & 0x0F == 0:  # this scan carries its coefficients' lowest bit
                finished += components * (last - first + 1)
    return not frame or finished >= COEFFICIENTS * frame[9]  # its number of components


def _segments(jpeg: bytes) -> Iterator[tuple[int, bytes]]:
    """Each marker up to the first picture's end, with its bytes. A scan's include its pixels."""
    found = _MARKER.search(jpeg)
    while found and found.group() != END_OF_IMAGE:
        start, marker = found.start(), found.group()[1]
        end = start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
        found = _MARKER.search(jpeg, end)
        if marker == START_OF_SCAN:
            end = found.start() if found else len(jpeg.removesuffix(b"\xff"))
        yield marker, jpeg[start:end]
