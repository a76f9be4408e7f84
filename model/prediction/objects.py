"""From the class head's many boxes to one for each object, however many there are."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..shared import places

# The keys of a picture's `HostOutput.detections`.
DETECTIONS = ("class_xyxy", "class_logits", "class_opinion")
# An object's xyxy, its class, which reading of the picture found it, and the evidence for it: its
# logit, the best other class's, and the frozen detector's own.
OBJECT_COLUMNS = (4, 1, 1, 3)
LEAST_RIVAL, SMALLEST_CHANCE = -4.6, 1e-4
LEAST_SCORE = 0.05
VOTING_IOU, VOTING_POWER, AGREEING_IOU = 0.6, 3, 0.5
LEAST_OPINION = -4.0
DUPLICATE_IOU, DUPLICATE_COVER = 0.4, 0.8  # a box on a part of a thing is a duplicate too
SECOND_OPINION = 0.35  # the weight of the best box of the other kind
# Whether each reading has the cells' boxes. They find what the detector does not know, but only
# blur its boxes of everyday things.
READINGS = (True, False)


def distinct_objects(detections: Mapping[str, np.ndarray], reading: int | None) -> np.ndarray:
    """[N, OBJECT_COLUMNS], the best of each class first. Only calibrating needs every reading."""
    xyxy, logits, opinion = (detections[name] for name in DETECTIONS)
    rows = [
        [*box, number, each, *evidence]
        for each in (range(len(READINGS)) if reading is None else [reading])
        for number in range(logits.shape[1])
        for box, evidence in sorted(
            _of_class(xyxy, logits, opinion[:, number], number, READINGS[each]),
            key=lambda row: -row[1][0],
        )
    ]
    return np.reshape(rows, (-1, sum(OBJECT_COLUMNS)))


def _of_class(
    xyxy: np.ndarray, logits: np.ndarray, opinion: np.ndarray, number: int, with_cells: bool
) -> Iterator[tuple[np.ndarray, list[float]]]:
    """NMS with box voting. The cells' boxes come before the detector's, which have an `opinion`."""
    cells, scores = len(xyxy) - len(opinion), (1 + np.tanh(logits[:, number] / 2)) / 2
    rows = np.flatnonzero(scores > LEAST_SCORE)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    rows = rows[(rows >= cells) | with_cells]
    xyxy, scores, is_cells = xyxy[rows], scores[rows], rows < cells
    rivals = np.delete(logits[rows], number, axis=1).max(axis=1, initial=LEAST_RIVAL)
    opinions = np.where(is_cells, LEAST_OPINION, opinion[(rows - cells).clip(0)])
    left = (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)
    while left.any():
        best = left.argmax()
        overlap, inside = places.overlaps(xyxy, xyxy[best])
        overlap[best] = 1
        votes = overlap * (overlap > VOTING_IOU) * scores**VOTING_POWER
        agrees = overlap > AGREEING_IOU
        second = (scores * agrees * (is_cells != is_cells[best])).max()
        chance = scores[best] + SECOND_OPINION * with_cells * (second - scores[best])
        chance = chance.clip(SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)
        own = opinions[agrees].max(initial=LEAST_OPINION) / 2
        yield votes @ xyxy / votes.sum(), [np.log(chance / (1 - chance)), rivals[best], own]
        left &= (overlap < DUPLICATE_IOU) & (inside < DUPLICATE_COVER)
