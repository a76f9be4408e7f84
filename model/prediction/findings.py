"""A host's output for one phrase as plain numbers, with the evidence that its box is right."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..frames import Frame

Box = tuple[float, float, float, float]
LOGIT_LIMIT = 12.0
EVIDENCE = "evidence."  # starts the name of each of its arrays


class Candidate(NamedTuple):
    bbox_xyxy: Box
    logit: float


class Objects(NamedTuple):
    """A picture's detections of the labels' classes; see objects.py."""

    xyxy: np.ndarray  # [N, 4], as fractions of the picture
    classes: np.ndarray
    readings: np.ndarray
    evidence: np.ndarray
    size: tuple[int, ...]  # the picture's width and height


@dataclass(frozen=True)
class Finding:
    """Its boxes are in the picture's pixels."""

    bbox_xyxy: Box
    evidence: dict[str, float]
    candidates: list[Candidate] | None  # the best first; None from a host that gives one box
    untrained_xyxy: Box | None
    objects: Objects | None = None


def read_finding(
    arrays: Mapping[str, np.ndarray],
    objects: np.ndarray | None,
    frame: Frame,
    size: Sequence[int],
) -> Finding:
    """From one row of `answer_tensors`, and its picture's `distinct_objects`, frame and size."""

    def in_pixels(xyxy: np.ndarray) -> list[Box]:
        return list(map(tuple, (frame.to_picture(xyxy) * [*size, *size]).tolist()))

    def corners(cxcywh: np.ndarray) -> Box:
        centre, sides = cxcywh[:2], cxcywh[2:]
        return in_pixels(np.concatenate([centre - sides / 2, centre + sides / 2])[None])[0]

    evidence = {
        name.removeprefix(EVIDENCE): min(max(float(value), -LOGIT_LIMIT), LOGIT_LIMIT)
        for name, value in arrays.items()
        if name.startswith(EVIDENCE)
    }
    candidates = detected = None
    if "match_xyxy" in arrays:
        candidates = _ranked(in_pixels(arrays["match_xyxy"]), arrays["match_logits"].tolist())
    if objects is not None:
        classes, readings = objects[:, 4:6].T.astype(int)
        xyxy = frame.to_picture(objects[:, :4])
        detected = Objects(xyxy, classes, readings, objects[:, 6:], tuple(size))
    untrained = corners(arrays["untrained_box"]) if "untrained_box" in arrays else None
    return Finding(corners(arrays["box"]), evidence, candidates, untrained, detected)


def _ranked(xyxy: list[Box], logits: list[float]) -> list[Candidate]:
    real = (each for each in map(Candidate, xyxy, logits) if each.logit > -LOGIT_LIMIT)
    return sorted(real, key=lambda each: -each.logit)
