"""A short text by which a picture is known again after it has been re-saved, resized or turned.

It holds a digest of the stored pixels, which no edit of metadata changes, a 256-bit perceptual
hash and four numbers on colour. Saved models carry it, so it holds no thumbnail.
"""

import base64
import hashlib
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image

from .pictures import open_stored

DIGEST_BYTES = 8
HASH_SIDE = 16
HASH_BYTES = HASH_SIDE**2 // 8
THUMBNAIL_SIDE = 64
# A picture is plain when under this share of its thumbnail's pixels lie on an edge. Plain ones
# resemble each other by chance, above all when turned or shifted, so they are matched strictly.
PLAIN_BELOW = 0.12
EDGE_STEP = 6  # grey levels
# Of the 256 bits, how many may differ when there are no pixels to compare.
MATCH_BITS, PLAIN_MATCH_BITS = 28, 8
# Likewise of the 64 lowest frequencies, which are searched first.
COARSE_BITS = 12


class Turn(NamedTuple):
    """One of the eight ways to mirror a picture or rotate it by right angles."""

    transpose: bool
    mirror: bool
    upside_down: bool

    def pixels(self, pixels: np.ndarray) -> np.ndarray:
        pixels = pixels.swapaxes(0, 1) if self.transpose else pixels
        return pixels[:: -1 if self.upside_down else 1, :: -1 if self.mirror else 1]

    def bits(self, bits: np.ndarray) -> np.ndarray:
        """The hash of the turned picture: mirroring negates a DCT's odd frequencies."""
        odd = np.arange(HASH_SIDE) % 2 == 1
        bits = bits.T if self.transpose else bits
        return np.asarray(bits ^ (odd & self.mirror) ^ (odd & self.upside_down)[:, None])


TURNS = [Turn(*choice) for choice in product((False, True), repeat=3)]


class Fingerprint(NamedTuple):
    digest: bytes
    phash: bytes = b""  # empty where it is known not to tell the picture from another
    colours: bytes = b""  # the extremes of red-green and of yellow-blue, about 128
    plain: bool = False

    def __str__(self) -> str:
        rest = self.phash + self.colours + bytes([self.plain]) if self.phash else b""
        return base64.urlsafe_b64encode(self.digest + rest).decode()

    @classmethod
    def parse(cls, text: str) -> "Fingerprint":
        data = base64.urlsafe_b64decode(text)
        digest, rest = data[:DIGEST_BYTES], data[DIGEST_BYTES:]
        return cls(digest, rest[:HASH_BYTES], rest[HASH_BYTES:-1], any(rest[-1:]))


def take_fingerprint(data: bytes, picture: Image.Image) -> Fingerprint:
    """`picture` is `data` decoded, at any size."""
    import imagehash  # It loads scipy, which only making a fingerprint needs.

    size = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    thumbnail = picture.resize(size, Image.Resampling.BILINEAR, reducing_gap=4)
    phash = np.packbits(imagehash.phash(thumbnail, HASH_SIDE).hash).tobytes()
    pixels = np.asarray(thumbnail, np.float32)
    red, green, blue = np.moveaxis(pixels, 2, 0)
    opponents = (red - green, (red + green) / 2 - blue)
    colours = bytes(int(end(each) / 2 + 128) for each in opponents for end in (np.min, np.max))
    across, down = np.diff(pixels, axis=1)[1:], np.diff(pixels, axis=0)[:, 1:]
    on_edge = np.maximum(abs(across), abs(down)).max(axis=2) > EDGE_STEP
    return Fingerprint(_digest(data, picture), phash, colours, bool(on_edge.mean() < PLAIN_BELOW))


def _digest(data: bytes, decoded: Image.Image) -> bytes:
    """Of the pixels as stored, because the orientation and the colour profile are metadata too."""
    try:
        stored = open_stored(data)
        stored.draft(None, (256, 256))  # A large JPEG is then decoded several times faster.
        pixels = stored.tobytes() + bytes(stored.getpalette() or [])
    except (OSError, ValueError, SyntaxError):  # Only the full decoder can read it.
        stored, pixels = decoded, decoded.tobytes()
    return hashlib.sha256(f"{stored.size}".encode() + pixels).digest()[:DIGEST_BYTES]


class Neighbours(NamedTuple):
    """Nearest first. The query, turned by `TURNS[turn]`, is `distance` bits from entry `row`."""

    rows: np.ndarray
    turns: np.ndarray
    distances: np.ndarray


class HashIndex:
    """Finds the fingerprints near a given one, in one pass over a machine word for each."""

    def __init__(self, fingerprints: Sequence[Fingerprint]) -> None:
        """Every fingerprint must have its perceptual hash."""
        self._coarse, self._words = _pack(_unpack(b"".join(each.phash for each in fingerprints)))
        colours = b"".join(each.colours for each in fingerprints)
        self._colours = np.frombuffer(colours, np.uint8).reshape(-1, 4) - 128.0
        self._plain = np.array([each.plain for each in fingerprints], bool)

    def near(self, query: Fingerprint, bits: int, *, before: int | None = None) -> Neighbours:
        """The entries within `bits` of any turn of `query`, among the first `before`."""
        (unturned,) = _unpack(query.phash)
        turns = TURNS[:1] if query.plain else TURNS
        coarse, words = _pack(np.stack([turn.bits(unturned) for turn in turns]))
        found = [
            np.flatnonzero(np.bitwise_count(self._coarse[:before] ^ word) <= COARSE_BITS)
            for word in coarse
        ]
        rows, turned = np.concatenate(found), np.repeat(range(len(found)), list(map(len, found)))
        distances = np.bitwise_count(self._words[rows] ^ words[turned]).sum(axis=1, dtype=np.int16)
        kept = np.flatnonzero((distances <= bits) & ~(self._plain[rows] & (turned > 0)))
        kept = kept[np.argsort(distances[kept], kind="stable")]
        return Neighbours(rows[kept], turned[kept], distances[kept])

    def matches(self, query: Fingerprint, near: Neighbours | None = None) -> np.ndarray:
        """The entries that the fingerprints alone take for `query`'s picture."""
        rows, _, distances = near or self.near(query, MATCH_BITS)
        allowed = np.where(self._plain[rows] | query.plain, PLAIN_MATCH_BITS, MATCH_BITS)
        rows = rows[distances <= allowed]
        ours, theirs = np.frombuffer(query.colours, np.uint8) - 128.0, self._colours[rows]
        # The hash sees only grey. An edit of brightness scales these numbers; a new hue does more.
        scale = np.maximum(abs(ours).max(), abs(theirs).max(axis=1, initial=0))
        return np.asarray(rows[abs(theirs - ours).max(axis=1, initial=0) <= 4 + 0.4 * scale])


def _unpack(hashes: bytes) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(hashes, np.uint8))
    return bits.view(bool).reshape(-1, HASH_SIDE, HASH_SIDE)


def _pack(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, 16, 16) bits as (n,) words of the 8 x 8 lowest frequencies, and as (n, 4) words."""
    coarse = np.packbits(bits[:, :8, :8].reshape(-1, 64), axis=1).view(np.uint64)[:, 0]
    return coarse, np.packbits(bits.reshape(-1, HASH_SIDE**2), axis=1).view(np.uint64)
