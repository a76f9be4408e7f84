"""Find the pictures that are copies of each other: a hash proposes, and the pixels confirm."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from ..common.fingerprints import TURNS, Fingerprint, HashIndex, Neighbours, Turn
from ..common.progress import progress
from .comparison import same_but_for_tone, same_picture, sketch

# Of the hash's 256 bits. Unrelated pictures differ in 128, give or take 8.
CANDIDATE_BITS = 96
# Bounds on each picture's work, for sets in which thousands hash alike: how many candidates are
# ranked by their sketches, and after how many distinct ones the comparing stops.
RANKED_CANDIDATES, REFUSALS = 1000, 3
CACHED_PICTURES = 256


class Copies(NamedTuple):
    first: list[int]  # for each picture, the earliest one that it is a copy of, or itself
    # As given, less the hash of any picture that it would mistake for a distinct one.
    fingerprints: list[Fingerprint]


def find_copies(
    fingerprints: Sequence[Fingerprint],
    load: Callable[[int], np.ndarray],
    lossless_sizes: Mapping[int, tuple[int, int]],
) -> Copies:
    """`load` gives a picture's pixels by its position, at most `comparison.SIDE` long.

    `lossless_sizes` holds the full size of each picture whose file is not lossily compressed.
    """
    hashes, pixels = HashIndex(fingerprints), lru_cache(CACHED_PICTURES)(load)
    sketch_of = cache(lambda position: sketch(pixels(position)))
    first = np.arange(len(fingerprints))
    mistakable = np.zeros(len(fingerprints), bool)
    by_digest: dict[bytes, int] = {}

    def join(new: int, old: int) -> None:
        earlier, later = sorted((first[new], first[old]))
        affected = first[later : new + 1]
        affected[affected == later] = earlier

    def is_copy(new: int, old: int, turn: Turn) -> bool:
        plain = fingerprints[new].plain or fingerprints[old].plain
        # Renders and diagrams may differ in nothing but a shade, which JPEG noise would hide.
        if plain and new in lossless_sizes and lossless_sizes[new] == lossless_sizes.get(old):
            return same_but_for_tone(pixels(old), pixels(new))
        return same_picture(pixels(old), turn.pixels(pixels(new)), may_be_cropped=not plain)

    def candidates(new: int, near: Neighbours) -> list[tuple[int, Turn]]:
        rows, turns = near.rows[:RANKED_CANDIDATES], near.turns[:RANKED_CANDIDATES]
        if len(set(first[rows]) - {first[new]}) > REFUSALS:
            # The hash cannot rank pages of one template, but a sketch can.
            turned = np.stack([turn.pixels(sketch_of(new)) for turn in TURNS])
            others = np.stack([sketch_of(int(row)) for row in rows])
            gaps = abs(np.subtract(others, turned[turns], dtype=np.int16))
            order = gaps.max(axis=(1, 2)).argsort(kind="stable")
            rows, turns = rows[order], turns[order]
        return [(int(row), TURNS[turn]) for row, turn in zip(rows, turns, strict=True)]

    shown = progress(fingerprints, total=len(first), label="finding copies", unit="pictures")
    for new, fingerprint in enumerate(shown):
        if (twin := by_digest.setdefault(fingerprint.digest, new)) != new:
            join(new, twin)
        near, refusals = hashes.near(fingerprint, CANDIDATE_BITS, before=new), 0
        for old, turn in candidates(new, near):
            if first[old] == first[new]:
                continue
            if is_copy(new, old, turn):
                join(new, old)
            elif (refusals := refusals + 1) == REFUSALS:
                break
        matched = hashes.matches(fingerprint, near)
        if len(distinct := matched[first[matched] != first[new]]):
            mistakable[distinct] = mistakable[new] = True
    pairs = zip(fingerprints, mistakable, strict=True)
    return Copies(first.tolist(), [Fingerprint(f.digest) if weak else f for f, weak in pairs])
