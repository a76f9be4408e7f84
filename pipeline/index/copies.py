"""Find the pictures that are copies of each other: a hash proposes, and the pixels confirm."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..common.fingerprints import TURNS, Fingerprint, HashIndex, Neighbours, Turn
from ..common.memo import Memo
from ..common.progress import progress
from .comparison import same_but_for_tone, same_picture
from .pictures import Picture
from .sketches import FINE_SIDE, SIDE, gaps, may_be_copies, overlap, sketch_pixels

# Of the hash's 256 bits. Unrelated pictures differ in 128, give or take 8.
CANDIDATE_BITS = 96
# Bounds on each picture's work, for sets in which thousands hash alike: how many candidates are
# ranked by their sketches, and after how many distinct ones the comparing stops.
RANKED_CANDIDATES, REFUSALS = 1000, 3
CACHED_PICTURES = 256
# More copies than this may be a chain. Its pieces' sketches differ by this many grey levels.
LEAST_CHAIN, PIECE_GAP = 10, 8


class Copies(NamedTuple):
    first: list[int]  # for each picture, the earliest one that it is a copy of, or itself
    # As given, less the hash of any picture that it would mistake for a distinct one.
    fingerprints: list[Fingerprint]


def find_copies(
    pictures: Sequence[Picture], load: Callable[[int], np.ndarray], memo: Memo
) -> Copies:
    """`load` gives a picture's pixels by its position, at most `comparison.SIDE` long."""
    fingerprints = [each.fingerprint for each in pictures]
    hashes, pixels = HashIndex(fingerprints), lru_cache(CACHED_PICTURES)(load)
    first = np.arange(len(fingerprints))
    mistakable = np.zeros(len(fingerprints), bool)
    by_digest: dict[bytes, int] = {}

    def join(new: int, old: int) -> None:
        earlier, later = sorted((first[new], first[old]))
        affected = first[later : new + 1]
        affected[affected == later] = earlier

    def is_copy(new: int, old: int, turn: Turn) -> bool:
        key = pictures[new].image_id, pictures[old].image_id, turn
        if (verdict := memo.get(key)) is None:
            memo.put(key, verdict := compare(new, old, turn))
        return bool(verdict)

    def compare(new: int, old: int, turn: Turn) -> bool:
        pair = pictures[old], pictures[new]
        plain = any(each.fingerprint.plain for each in pair)
        sketches = (
            sketch_pixels(pair[0].sketch.load()),
            turn.pixels(sketch_pixels(pair[1].sketch.load())),
        )
        shared = None if plain else overlap(*sketches)
        may_be_cropped = shared is not None
        # Print is too fine for a sketch to judge, and pages have no landmarks.
        if all(each.fingerprint.landmarks for each in pair):
            may_be_cropped = shared is not None and may_be_copies(*shared)
            if not may_be_cropped and not may_be_copies(*sketches):
                return False
        # Renders and diagrams may differ in nothing but a shade, which JPEG noise would hide.
        same_size = len({(each.width, each.height) for each in pair}) == 1
        if plain and same_size and all(each.lossless for each in pair):
            return same_but_for_tone(pixels(old), pixels(new))
        return same_picture(pixels(old), turn.pixels(pixels(new)), may_be_cropped=may_be_cropped)

    def candidates(new: int, near: Neighbours) -> list[tuple[int, Turn]]:
        rows, turns = near.rows[:RANKED_CANDIDATES], near.turns[:RANKED_CANDIDATES]
        if len(set(first[rows]) - {first[new]}) > REFUSALS:
            # The hash cannot rank pages of one template, but a sketch can.
            side = SIDE if fingerprints[new].landmarks else FINE_SIDE
            ours = sketch_pixels(pictures[new].sketch.load(), side)
            turned = np.stack([turn.pixels(ours) for turn in TURNS])
            others = np.stack([sketch_pixels(pictures[row].sketch.load(), side) for row in rows])
            order = gaps(others, turned[turns]).max(axis=(1, 2)).argsort(kind="stable")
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
    return Copies(first.tolist(), [f.without_hash() if weak else f for f, weak in pairs])


def cut_chains(pictures: Sequence[Picture], first: list[int], order: Iterable[int]) -> list[int]:
    """`first`, with the long chains among the positions in `order` cut into alike pieces.

    In a slow video each frame is a copy of the next, though the last is none of the first.
    """
    sizes, cut = Counter(first), first.copy()
    heads: dict[int, list[int]] = defaultdict(list)
    for position in (each for each in order if sizes[first[each]] > LEAST_CHAIN):
        known = [*heads[first[position]][-RANKED_CANDIDATES:], position]
        sketches = np.stack([sketch_pixels(pictures[each].sketch.load()) for each in known])
        is_alike = gaps(sketches, sketches[-1]).max(axis=(1, 2)) <= PIECE_GAP
        cut[position] = known[is_alike.argmax()]
        if cut[position] == position:
            heads[first[position]].append(position)
    return cut
