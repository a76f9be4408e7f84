"""Find the shots of one scene: landmarks and file names propose, and the sketches confirm."""

from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

import numpy as np

from ..common.landmark_search import LandmarkIndex, alignments
from ..common.landmarks import LONG_SIDE
from ..common.progress import progress
from .joining import Joined
from .pictures import Picture
from .sketches import agreement, sketch_pixels

# The detail that agrees must cover this share of a picture, and of the detail in the overlap.
# A caption, a logo or one thing on two backgrounds covers less.
LEAST_AREA, LEAST_SHARE = 0.36, 0.45
LEAST_JOINT_AREA = 0.4  # or this, between the background and a thing that moves across it
CANDIDATES = 6  # for each picture, beside those already known to be of its scene


def find_scenes(pictures: Sequence[Picture], order: Sequence[int], photos: list[int]) -> list[int]:
    """For each picture, the earliest of its scene. `photos` gives the earliest of its copies."""
    scenes: Joined[int] = Joined()
    for position, photo in enumerate(photos):
        scenes.join(position, photo)

    def compare(pairs: Iterable[tuple[int, int]], most: int | None = None) -> None:
        apart = ((one, other) for one, other in pairs if scenes.least(one) != scenes.least(other))
        for one, other in islice(apart, most):
            if same_scene(pictures[one], pictures[other]):
                scenes.join(one, other)

    index = LandmarkIndex([each.fingerprint.landmarks for each in pictures])
    shown = progress(pictures, total=len(pictures), label="finding scenes", unit="pictures")
    for new, picture in enumerate(shown):
        near = index.near(picture.fingerprint.landmarks, before=new)
        compare(((new, old) for old in near), CANDIDATES)
    compare(pairwise(order))
    return list(map(scenes.least, range(len(pictures))))


def same_scene(first: Picture, second: Picture) -> bool:
    if not (first.fingerprint.landmarks and second.fingerprint.landmarks):
        return False
    # A camera that stands still needs no landmarks, most of which may be on what moves.
    still = agreement(
        sketch_pixels(first.sketch.load()), sketch_pixels(second.sketch.load()), np.eye(2, 3)
    )
    return _is_enough(*still) or _lies_in(first, second) or _lies_in(second, first)


def _lies_in(part: Picture, whole: Picture) -> bool:
    sketches = sketch_pixels(part.sketch.load()), sketch_pixels(whole.sketch.load())
    joint = np.zeros_like(sketches[0], bool)
    for each in alignments(part.fingerprint.landmarks, whole.fingerprint.landmarks):
        warp = each.warp * [*_extent(part), 1] / _extent(whole)[:, None]
        agreeing, share = agreement(*sketches, warp)
        joint |= agreeing
        if _is_enough(agreeing, share) or joint.mean() >= LEAST_JOINT_AREA:
            return True
    return False


def _is_enough(agreeing: np.ndarray, share: float) -> bool:
    return bool(agreeing.mean() >= LEAST_AREA and share >= LEAST_SHARE)


def _extent(picture: Picture) -> np.ndarray:
    """Its width and height in the landmarks' units."""
    size = picture.width, picture.height
    return np.array(size) * LONG_SIDE / max(size)
