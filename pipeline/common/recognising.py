"""Finds a picture again among others, from fingerprints alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .fingerprints import Fingerprint, HashIndex, take_fingerprint
from .landmark_search import LandmarkIndex
from .pictures import decode_picture


class KnownPictures:
    def __init__(self, fingerprints: Sequence[Fingerprint]) -> None:
        self._by_digest = defaultdict(list)
        for row, each in enumerate(fingerprints):
            self._by_digest[each.digest].append(row)
        self._hashed = [row for row, each in enumerate(fingerprints) if each.phash]
        self._hashes = HashIndex([fingerprints[row] for row in self._hashed])
        self._scenes = LandmarkIndex([each.landmarks for each in fingerprints])

    def __bool__(self) -> bool:
        return bool(self._by_digest)

    def rows_of(self, picture: Fingerprint) -> Iterator[int]:
        """The copies of a picture, and the shots of its scene. A row may come more than once."""
        yield from self._by_digest.get(picture.digest, ())
        yield from self._scenes.shots_of(picture.landmarks)
        if picture.phash:
            yield from (self._hashed[row] for row in self._hashes.matches(picture))


def fingerprint_of(stored: str | None, jpeg: bytes) -> Fingerprint:
    """A sample's fingerprint, which the first shards did not store."""
    if stored:
        return Fingerprint.parse(stored)
    # No index has said which scenes these shards hold on both sides, so theirs are not compared.
    return take_fingerprint(jpeg, decode_picture(jpeg, "a picture of the shards"), of_scene=False)
