"""Which of a set's pictures are one photo and which one scene, and what the guard may go by."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..common.files import FileSet
from ..common.fingerprints import Fingerprint
from ..common.landmark_search import LandmarkIndex
from ..common.memo import open_memo
from ..common.pictures import decode_reduced
from .comparison import SIDE
from .copies import cut_chains, find_copies
from .file_names import roboflow_photo, shooting_order
from .joining import Joined
from .pictures import Picture
from .shots import find_scenes
from .splits import TRAIN_BELOW

# With fewer photos, a set of one scene is a clip, and not a place that a camera watches.
LEAST_FOR_A_SETTING = 20


class LookAlikes(NamedTuple):
    """By image_id, in the table's order. A set of pictures is known by its earliest one's id."""

    copy: dict[int, int]  # the same pixels, but for an edit
    photo: dict[int, int]  # the same, or Roboflow's versions of one photo
    scene: dict[int, int]  # the same, or a guess: shots that line up
    order: list[int]  # the image_ids as they were probably shot
    fingerprints: dict[int, Fingerprint]

    def scene_sizes(self) -> Counter[int]:
        """How many photos each scene has, copies and versions aside."""
        return Counter(self.scene[photo] for photo in dict.fromkeys(self.photo.values()))

    def scene_over(self, share: float) -> int | None:
        """The scene, if any, of several photos that are more than this share of all."""
        sizes = self.scene_sizes()
        ((scene, size),) = sizes.most_common(1)
        return scene if size > max(1, share * sizes.total()) else None


def find_look_alikes(
    named: Sequence[Picture], files: FileSet, *, to_split: bool, reuse: Path | None = None
) -> LookAlikes:
    """`named` may hold one picture several times, and under several names.

    Where splits are still to be drawn, one video must not count as one photo.
    """
    pictures = list({each.image_id: each for each in named}.values())
    ids = [each.image_id for each in pictures]

    def load(position: int) -> np.ndarray:
        name = pictures[position].file_name
        return np.asarray(decode_reduced(files.read(name), name, SIDE))

    def by_id(positions: list[int]) -> dict[int, int]:
        return {image_id: ids[n] for image_id, n in zip(ids, positions, strict=True)}

    with open_memo(reuse, __name__) as verdicts:
        copies, fingerprints = find_copies(pictures, load, verdicts)
    positions = {image_id: n for n, image_id in enumerate(ids)}
    photos = _with_versions(copies, positions, named)
    order = shooting_order([each.file_name for each in pictures])
    scenes = find_scenes(pictures, order, photos)
    ((largest, size),) = Counter(scenes).most_common(1)
    if to_split and size > TRAIN_BELOW * len(pictures):
        pieces = cut_chains(pictures, copies, (n for n in order if scenes[n] == largest))
        photos = _with_versions(pieces, positions, named)
    return LookAlikes(
        copy=by_id(copies),
        photo=by_id(photos),
        scene=by_id(scenes),
        order=[ids[position] for position in order],
        fingerprints=dict(zip(ids, fingerprints, strict=True)),
    )


def _with_versions(
    copies: list[int], positions: Mapping[int, int], named: Sequence[Picture]
) -> list[int]:
    photos: Joined[int] = Joined()
    by_name: dict[str, int] = {}
    for name, position in {each.file_name: positions[each.image_id] for each in named}.items():
        photos.join(position, copies[position])
        if photo := roboflow_photo(name):
            photos.join(position, by_name.setdefault(photo, position))
    return list(map(photos.least, range(len(copies))))


def guard_fingerprints(alike: LookAlikes, training: set[int], held_out: set[int]) -> dict[int, str]:
    """Less the landmarks by which the trained-on guard would undo the set's own splits."""
    settings = {alike.scene[i] for i in training} & {alike.scene[i] for i in held_out}
    main = alike.scene_over(TRAIN_BELOW)
    if main is not None and alike.scene_sizes()[main] >= LEAST_FOR_A_SETTING:
        settings.add(main)
    marks = {
        image_id: fingerprint.stored_landmarks
        for image_id, fingerprint in alike.fingerprints.items()
        if alike.scene[image_id] not in settings
    }
    # The guard has no sketches, so it may see a scene where the index saw none.
    trained = LandmarkIndex([each for image_id, each in marks.items() if image_id in training])
    for image_id in held_out & marks.keys():
        if trained.has_scene_of(marks[image_id]):
            del marks[image_id]
    return {
        image_id: str(fingerprint._replace(landmarks=marks.get(image_id, b"")))
        for image_id, fingerprint in alike.fingerprints.items()
    }
