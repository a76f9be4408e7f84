"""Class names on a very large picture, through supervision's slicer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from ..errors import ModelError, import_extra
from ..shared import name_words, places
from .calibration import Match, Prediction
from .detections import to_supervision
from .queries import COUNTS, DISTANCES, ORDERS, ORDINALS, Query, QueryReader

# Its key in training.json. A picture's side is that of a square of its area, in pixels.
PICTURE_SIDE = "picture_side"
USUAL_SIDE = 900  # for a model that does not record one
FAR_LARGER = 2.5  # times that side
SMALLEST_TILE, OVERLAP = 64, 0.25
SAME_OBJECT = 0.7  # of the smaller box, since a tile's edge may have cut one of the two


def names_a_kind(text: str, reader: QueryReader) -> bool:
    """Whether a tile can answer it. Each tile would have its own "leftmost ship"."""
    if queries := reader(text):
        plain = (each._replace(is_single=False, is_plural=False) for each in queries)
        return all(each == Query(each.subject) for each in plain)
    return set(name_words(text)).isdisjoint({*ORDERS, *DISTANCES, *ORDINALS, *COUNTS})


def check_tiles(
    tiles: bool | int, phrases: Sequence[str], reader: QueryReader, learns_matches: bool
) -> None:
    if tiles is not True and tiles < SMALLEST_TILE:
        raise ModelError(f"a tile's side is {tiles} pixels, but must be {SMALLEST_TILE} or more")
    if not learns_matches:
        raise ModelError(
            "tiles need a model that can answer that a thing is absent, as `small` can"
        )
    for phrase in dict.fromkeys(phrases):
        if not names_a_kind(phrase, reader):
            raise ModelError(
                f"tiles answer class names, and {phrase[:40]!r} chooses among the things of the "
                "whole picture; ask for the name alone"
            )
    import_extra("supervision", "supervision")


def in_tiles(
    predict: Callable[[np.ndarray, Sequence[str]], list[Prediction]],
    picture: Image.Image,
    phrases: Sequence[str],
    side: int,
) -> list[Prediction]:
    sv = import_extra("supervision", "supervision")
    answers: list[Prediction] = []

    def detect(tile: np.ndarray) -> Any:
        """After the matches come the best boxes, under class ids of their own."""
        answers[:] = predict(tile, phrases)
        best = [replace(each, matches=[Match(each.bbox_xyxy, each.score)]) for each in answers]
        return to_supervision([*answers, *best])

    slicer = sv.InferenceSlicer(detect, side, round(OVERLAP * side), sv.OverlapFilter.KEEP_ALL)
    found, joined = slicer(np.asarray(picture)), []
    for number, answer in enumerate(answers):
        own = found[found.class_id == number]
        matches = _matches(own.with_nms(SAME_OBJECT, overlap_metric=sv.OverlapMetric.IOS))
        best = matches or _matches(found[found.class_id == len(phrases) + number])[:1]
        box = tuple(places.enclosing(np.array([each.bbox_xyxy for each in best])).tolist())
        joined.append(replace(answer, bbox_xyxy=box, score=best[0].score, matches=matches))
    return joined


def _matches(detections: Any) -> list[Match]:
    found = map(Match, map(tuple, detections.xyxy.tolist()), detections.confidence.tolist())
    return sorted(found, key=lambda each: -each.score)
