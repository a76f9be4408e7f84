"""A short text by which a picture is known again after it has been re-saved, turned or cropped.

It holds a digest of the stored pixels, which no edit of metadata changes, a 256-bit perceptual
hash, four numbers on colour and, after a dot, landmarks. Saved models carry it, so it holds no
thumbnail.
"""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image

from .landmarks import LANDMARK_BYTES, take_landmarks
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
# Two coarse hashes that are so near differ by no more than this in one of their four quarters.
QUARTER_BITS = (3, 2, 2, 2)
MOST_SHARING = 1000  # Of the entries that share a quarter, a search takes the latest so many.
STORED_LANDMARKS = 40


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
    landmarks: bytes = b""  # empty where a shot of the same scene must not count as this picture

    @property
    def stored_landmarks(self) -> bytes:
        return self.landmarks[: STORED_LANDMARKS * LANDMARK_BYTES]

    def without_hash(self) -> "Fingerprint":
        return Fingerprint(self.digest, landmarks=self.landmarks)

    def __str__(self) -> str:
        rest = self.phash + self.colours + bytes([self.plain]) if self.phash else b""
        parts = filter(None, (self.digest + rest, self.stored_landmarks))
        return b".".join(map(base64.urlsafe_b64encode, parts)).decode()

    @classmethod
    def parse(cls, text: str) -> "Fingerprint":
        data, landmarks = map(base64.urlsafe_b64decode, text.partition(".")[::2])
        digest, rest = data[:DIGEST_BYTES], data[DIGEST_BYTES:]
        return cls(digest, rest[:HASH_BYTES], rest[HASH_BYTES:-1], any(rest[-1:]), landmarks)


def take_fingerprint(data: bytes, picture: Image.Image, *, of_scene: bool = True) -> Fingerprint:
    """`picture` is `data` decoded, at any size. Without `of_scene` there are no landmarks."""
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
    plain = bool(on_edge.mean() < PLAIN_BELOW)
    landmarks = take_landmarks(picture) if of_scene else b""
    return Fingerprint(_digest(data, picture), phash, colours, plain, landmarks)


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
    """Finds the fingerprints near a given one, by multi-index hashing of their coarse hashes.

    It is exact. A graph (HNSW) is slower here, and among 200,000 it misses a fifth at 10 bits.
    """

    def __init__(self, fingerprints: Sequence[Fingerprint]) -> None:
        """Every fingerprint must have its perceptual hash."""
        coarse, self._words = _pack(_unpack(b"".join(each.phash for each in fingerprints)))
        colours = b"".join(each.colours for each in fingerprints)
        self._colours = np.frombuffer(colours, np.uint8).reshape(-1, 4) - 128.0
        self._plain = np.array([each.plain for each in fingerprints], bool)
        # Each row is in four buckets, which lie one after another.
        self._buckets = _buckets(coarse)
        self._rows = self._buckets.argsort(axis=None, kind="stable") // 4
        self._coarse = coarse[self._rows]
        sizes = np.bincount(self._buckets.ravel(), minlength=4 << 16)
        self._starts = (sizes.cumsum() - sizes).astype(np.int32)
        self._sizes, self._added = np.zeros_like(self._starts), 0

    def near(self, query: Fingerprint, bits: int, *, before: int | None = None) -> Neighbours:
        """The entries within `bits` of any turn of `query`, among the first `before`.

        `before` must never fall. Entries are added as it rises, so later ones change no result.
        """
        np.add.at(self._sizes, self._buckets[self._added : before].ravel(), 1)
        self._added = len(self._plain) if before is None else before
        (unturned,) = _unpack(query.phash)
        turns = TURNS[:1] if query.plain else TURNS
        coarse, words = _pack(np.stack([turn.bits(unturned) for turn in turns]))
        rows, turned = self._coarsely_near(coarse)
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

    def _coarsely_near(self, coarse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a row and the position of a hash in `coarse`."""
        quarters, flips = _probes()
        buckets = (_buckets(coarse).take(quarters, axis=1) ^ flips).ravel()
        sizes = self._sizes.take(buckets)
        taken = np.minimum(sizes, MOST_SHARING)
        ends = taken.cumsum()
        entries = np.arange(ends[-1]) + (self._starts.take(buckets) + sizes - ends).repeat(taken)
        counts = taken.reshape(len(coarse), -1).sum(axis=1)
        differing = np.bitwise_count(self._coarse.take(entries) ^ coarse.repeat(counts))
        near = np.flatnonzero(differing <= COARSE_BITS)
        turned = counts.cumsum().searchsorted(near, side="right")
        pairs = np.unique(turned << 32 | self._rows[entries[near]])
        return pairs & 2**32 - 1, pairs >> 32


def _buckets(coarse: np.ndarray) -> np.ndarray:
    """(n, 4), by each quarter's place and bits."""
    return coarse.view(np.uint16).reshape(-1, 4) + (np.arange(4) << 16)


@cache
def _probes() -> tuple[np.ndarray, ...]:
    """Each quarter to look up, and the bits to flip in it."""
    return np.nonzero(np.bitwise_count(np.arange(1 << 16)) <= np.array(QUARTER_BITS)[:, None])


def _unpack(hashes: bytes) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(hashes, np.uint8))
    return bits.view(bool).reshape(-1, HASH_SIDE, HASH_SIDE)


def _pack(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, 16, 16) bits as a word of the 8 x 8 lowest frequencies, and as (n, 4) words."""
    coarse = np.packbits(bits[:, :8, :8].reshape(-1, 64), axis=1).view(np.uint64)[:, 0]
    return coarse, np.packbits(bits.reshape(-1, HASH_SIDE**2), axis=1).view(np.uint64)
