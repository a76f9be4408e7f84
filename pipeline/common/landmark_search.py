"""Find the pictures that share landmarks with a given one, and how they lie on each other."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from .landmarks import CODE_BITS, LANDMARK_BYTES, unpack

# An entry of the index is a word (a hash's first bits), its picture, and the hash's next bits.
WORD_BITS, ROW_BITS, CHECK_BITS = 24, 24, 16
MOST_PER_WORD = 32  # which bounds the work where thousands of pictures share a background
CHECK_ERRORS, CODE_ERRORS = 4, 12
LEAST_PAIRS, SLACK, MOST_ZOOM = 4, 4.0, 2.5  # The slack is in the landmarks' own units.
# With no pixels to compare: how many pairs must agree, and the share of a picture that they must
# enclose, which a logo or one thing on two backgrounds does not.
SURE_PAIRS, SURE_SPREAD, SURE_CANDIDATES = 6, 0.2, 8


class Alignment(NamedTuple):
    warp: np.ndarray  # (2, 3), from the first picture's places to the second's
    pairs: int  # of landmarks that agree with it
    spread: float  # the share of the closer view that those enclose


def alignments(first: bytes, second: bytes) -> Iterator[Alignment]:
    """The two best shifts, zooms and tilts: one may be a moving thing's and not the scene's."""
    (our_codes, ours), (their_codes, theirs) = unpack(first), unpack(second)
    errors = np.bitwise_count(our_codes[:, None] ^ their_codes)
    nearest = errors.argmin(axis=1)
    mutual = errors.argmin(axis=0)[nearest] == np.arange(len(ours))
    paired = np.flatnonzero(mutual & (errors.min(axis=1) <= CODE_ERRORS))
    for _ in range(2):
        if len(paired) < LEAST_PAIRS:
            return
        targets = theirs[nearest[paired]]
        warp, inliers = cv2.estimateAffinePartial2D(
            ours[paired], targets, ransacReprojThreshold=SLACK, maxIters=200
        )
        if warp is None or inliers.sum() < LEAST_PAIRS:
            return
        agree, zoom = inliers[:, 0] > 0, np.hypot(*warp[0, :2])
        if 1 / MOST_ZOOM < zoom < MOST_ZOOM:
            view = min(_enclosed(ours) * zoom**2, _enclosed(theirs))
            yield Alignment(warp, int(agree.sum()), _enclosed(targets[agree]) / max(view, 1))
        paired = paired[~agree]


def _enclosed(places: np.ndarray) -> float:
    return cv2.contourArea(cv2.convexHull(places))


class LandmarkIndex:
    """An inverted file, as one sorted array with 8 bytes for each landmark."""

    def __init__(self, landmarks: Sequence[bytes]) -> None:
        """One item for each picture, which may be empty."""
        self._landmarks = landmarks
        self._entries = np.empty(sum(map(len, landmarks)) // LANDMARK_BYTES, np.uint64)
        end = 0
        for row, each in enumerate(landmarks):
            words, checks = _words_and_checks(each)
            start, end = end, end + len(words)
            self._entries[start:end] = _entry(words, row) | checks
        self._entries.sort()

    def near(self, query: bytes, *, before: int | None = None, wide: bool = False) -> list[int]:
        """The pictures, among the first `before`, with two landmarks like these; most first.

        A `wide` search allows a wrong bit in a word, which makes up for having few landmarks.
        """
        words, checks = _words_and_checks(query)
        flips = np.array([0, *(1 << bit for bit in range(WORD_BITS) if wide)], np.uint64)
        words, checks = (words[:, None] ^ flips).ravel(), checks.repeat(len(flips))
        last = len(self._landmarks) if before is None else before
        starts, ends = (self._entries.searchsorted(_entry(words, row)) for row in (0, last))
        asked, back = np.nonzero(np.arange(MOST_PER_WORD) < (ends - starts)[:, None])
        found = self._entries[ends[asked] - 1 - back]
        found = found[np.bitwise_count(found.astype(np.uint16) ^ checks[asked]) <= CHECK_ERRORS]
        rows, votes = np.unique(found >> CHECK_BITS & 2**ROW_BITS - 1, return_counts=True)
        return list(rows[np.argsort(-votes, kind="stable")[: (votes > 1).sum()]].tolist())

    def has_scene_of(self, query: bytes) -> bool:
        return next(self.shots_of(query), None) is not None

    def shots_of(self, query: bytes) -> Iterator[int]:
        """The pictures here that the landmarks alone take for shots of `query`'s scene."""
        for row in self.near(query, wide=True)[:SURE_CANDIDATES]:
            found = alignments(query, self._landmarks[row])
            if any(each.pairs >= SURE_PAIRS and each.spread >= SURE_SPREAD for each in found):
                yield row


def _words_and_checks(landmarks: bytes) -> tuple[np.ndarray, np.ndarray]:
    codes = unpack(landmarks)[0] >> CODE_BITS - WORD_BITS - CHECK_BITS
    return codes >> CHECK_BITS, codes.astype(np.uint16)


def _entry(words: np.ndarray, row: int) -> np.ndarray:
    return (words << ROW_BITS | row) << CHECK_BITS
