"""Turns a finding into a score and matches, by what the val split showed in training."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from ..errors import ModelError
from .findings import Box, Candidate, Finding, Objects

CALIBRATION = "calibration"  # its key in a saved model's training.json
CLASS_BIAS = 0.0  # until it is fitted
HIGHEST_MISS = 0.49
AS_LIKELY = 0.5  # logits behind a first match, within which another is a match too


@dataclass(frozen=True)
class Match:
    bbox_xyxy: Box
    score: float


@dataclass(frozen=True)
class Prediction:
    text: str
    bbox_xyxy: tuple[float, float, float, float]  # in the upright picture's pixels
    truncated: bool  # the phrase was longer than the model reads
    score: float  # from 0 to 1; in a calibrated model, the chance that the box is right
    matches: list[Match] = field(hash=False)  # every box that fits, the best first; maybe none


class Answer(NamedTuple):
    bbox_xyxy: Box
    score: float
    matches: list[Match]  # the best first


class ClassCalibration(BaseModel, frozen=True, allow_inf_nan=False):
    """For detected objects, whose score is the chance of lying on a thing of their class."""

    reading: int = 0  # the one that did best on val
    weights: list[float] = [2.0, 0.0, 0.3]  # of their evidence
    biases: list[float] = []  # one for each class, once it is fitted
    first_match: float = -0.5  # as below
    further_matches: float = -1.25

    def rank(self, objects: Objects, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The boxes and logits of one class, the best first."""
        own = (objects.classes == number) & (objects.readings == self.reading)
        bias = self.biases[number] if self.biases else CLASS_BIAS
        logits = objects.evidence[own] @ self.weights + bias
        order = np.argsort(-logits, kind="stable")
        return objects.xyxy[own][order], logits[order]

    def accepted(self, objects: Objects, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The boxes and scores of its matches."""
        xyxy, logits = self.rank(objects, number)
        best = logits.max(initial=-np.inf)
        kept = (logits > min(self.further_matches, best - AS_LIKELY)) & (best > self.first_match)
        return xyxy[kept], (1 + np.tanh(logits[kept] / 2)) / 2


class Calibration(BaseModel, frozen=True, allow_inf_nan=False):
    """The defaults serve a model that was never calibrated."""

    answers: int = 0  # how many val answers it was fitted to
    weights: dict[str, float] = {}  # of the evidence, in the score's logit
    bias: float = 0.0
    first_match: float | None = None  # the logit above which the best candidate is a match
    further_matches: float = 0.0  # likewise for the others, if the best is one
    classes: ClassCalibration = ClassCalibration()

    @classmethod
    def from_record(cls, training: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(training.get(CALIBRATION, {}))
        except ValidationError:
            raise ModelError(f"the {CALIBRATION} in the model's training.json is damaged") from None

    def logit(self, evidence: Mapping[str, float]) -> float:
        weights = self.weights or {main_evidence(evidence): 1.0}
        return self.bias + sum(weights.get(name, 0.0) * value for name, value in evidence.items())

    def candidates(self, finding: Finding) -> list[Candidate]:
        """A host that gives one box has that as its one candidate."""
        if finding.candidates is None:
            return [Candidate(finding.bbox_xyxy, self.logit(finding.evidence))]
        return finding.candidates

    def answer(self, finding: Finding) -> Answer:
        """The first match has the answer's own score, and no other has more."""
        candidates, threshold = self.candidates(finding), self.first_match
        logit = self.logit(finding.evidence)
        if threshold is None:  # an uncalibrated score cannot tell that a thing is absent
            threshold = -math.inf if finding.candidates is None else 0.0
        best = candidates[0].logit if candidates else -math.inf
        if best <= threshold:
            return Answer(finding.bbox_xyxy, missed_score(min(logit, best)), [])
        further = (each for each in candidates[1:] if each.logit > self.further_matches)
        matches = [Match(box, _sigmoid(min(own, logit))) for box, own in further]
        first = Match(candidates[0].bbox_xyxy, _sigmoid(logit))
        return Answer(finding.bbox_xyxy, first.score, [first, *matches])


def missed_score(logit: float) -> float:
    """With no match, a score is under a half, however high the threshold was."""
    return min(_sigmoid(logit), HIGHEST_MISS)


def main_evidence(evidence: Mapping[str, float]) -> str:
    """The one that is the score until a model is calibrated."""
    return "confidence" if "confidence" in evidence else "attention_in_box"


def _sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2
