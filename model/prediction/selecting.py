"""Answers a query about the labels' classes by choosing among the detected objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..shared import places
from .calibration import Answer, ClassCalibration, Match, missed_score
from .findings import Finding
from .queries import Query


class Chosen(NamedTuple):
    xyxy: np.ndarray  # [N, 4], as fractions of the picture
    scores: np.ndarray

    def at(self, rows: np.ndarray | Sequence[int]) -> "Chosen":
        return Chosen(self.xyxy[rows], self.scores[rows])


def select(queries: Sequence[Query], finding: Finding, calibration: ClassCalibration) -> Answer:
    assert finding.objects
    size = np.array(finding.objects.size * 2)
    parts = [_choose(query, finding, calibration) for query in queries]
    chosen = Chosen(*map(np.concatenate, zip(*parts, strict=True)))
    xyxy, scores = chosen.at(np.argsort(-chosen.scores, kind="stable"))
    matches = list(map(Match, map(tuple, (xyxy * size).tolist()), scores.tolist()))
    if not matches:
        xyxy, logits = calibration.rank(finding.objects, queries[0].subject)
        if not len(logits):
            return Answer(finding.bbox_xyxy, 0.0, [])
        if logits[0] > calibration.first_match:  # it is there, but not as the phrase says
            return Answer(tuple((xyxy[0] * size).tolist()), 0.0, [])
        box = select(
            queries, finding, calibration.model_copy(update={"first_match": -np.inf})
        ).bbox_xyxy
        return Answer(box, missed_score(logits[0]), [])
    # As in the labels, the one box of a name with several is the one around them.
    around = xyxy[:1] if len(queries) == 1 and queries[0].is_single else xyxy
    box = places.enclosing(around) * size
    return Answer(tuple(box.tolist()), matches[0].score, matches)


def _choose(query: Query, finding: Finding, calibration: ClassCalibration) -> Chosen:
    assert finding.objects
    found = Chosen(*calibration.accepted(finding.objects, query.subject))
    fit = None
    if query.anchor and query.relation:
        anchors = _choose(query.anchor, finding, calibration).xyxy
        anchors = anchors[:1] if query.anchor.is_single else anchors
        fits, fit = _related(found.xyxy, anchors, query.relation)
        found, fit = found.at(fits), fit[fits]
    if not len(found.scores):
        return found
    if query.orders:
        fit = np.sum([_standing(found.xyxy, order) for order in query.orders], axis=0)
    elif query.is_described and not query.is_plural:
        networks = np.divide(finding.bbox_xyxy, finding.objects.size * 2)
        fit = places.overlaps(found.xyxy, networks)[0]
    if fit is None:
        return found.at(range(len(found.scores))[: query.how_many])
    ranked = found.at(np.argsort(-fit if query.rank else fit, kind="stable"))
    if not query.is_plural:
        return _at_rank(ranked, query.rank or 1)
    if query.how_many:
        return ranked.at(range(len(ranked.scores))[: query.how_many])
    fits = np.ones(len(found.scores), bool)
    for order in query.orders:  # "on the left" is a half, and "large" the larger ones
        values = _standing(found.xyxy, order)
        fits &= values > 0 if order in places.SIDES else values >= np.median(values)
    return found.at(fits)


def _standing(xyxy: np.ndarray, order: str) -> np.ndarray:
    if order == "middle" and len(xyxy) > 2:  # of the objects, and not of the picture
        centres = places.centres(xyxy)
        return np.asarray(-np.linalg.norm(centres - np.median(centres, axis=0), axis=1))
    return places.standing(xyxy, order)


def _at_rank(ranked: Chosen, rank: int) -> Chosen:
    """The likeliest to be real with just `rank` - 1 real ones before it, and that chance."""
    before, chances = np.eye(rank)[0], []
    for score in ranked.scores:
        chances.append(score * before[-1])
        before = (1 - score) * before + score * np.append(0, before[:-1])
    best = [int(np.argmax(chances))] if len(chances) >= rank else []
    return Chosen(ranked.xyxy[best], np.array(chances)[best])


def _related(xyxy: np.ndarray, anchors: np.ndarray, relation: str) -> tuple[np.ndarray, np.ndarray]:
    """Which boxes stand so to an anchor, and how well each does. None is its own anchor."""
    is_other = (xyxy[:, None] != anchors).any(axis=-1)
    gaps = np.where(is_other, places.gaps(xyxy, anchors), np.inf)
    apart = np.linalg.norm(places.centres(xyxy)[:, None] - places.centres(anchors), axis=-1)
    if relation in places.SIDES:
        is_beyond = places.standing(xyxy, relation)[:, None] > places.standing(anchors, relation)
        gaps = np.where(is_beyond, gaps, np.inf)
    gap = gaps.min(axis=1, initial=np.inf)
    # The distance between centres decides among boxes that all touch.
    distance = (gaps + apart / 100).min(axis=1, initial=np.inf)
    fits = {"touching": gap == 0, "without": gap > 0}.get(relation, np.isfinite(gap))
    if relation == "near":
        fits &= gap <= 2 * gap.min(initial=np.inf) + places.sizes(xyxy).max(axis=1)
    return fits, distance if relation == "far" else -distance
