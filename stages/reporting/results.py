"""Reads what `train` and `evaluate` wrote, and the photos that were scored."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stages.common.errors import UsageError
from stages.common.paths import CURVES, METRICS, PREDICTIONS, TRAINING_PREDICTIONS
from stages.reporting import statistics
from stages.reporting.bootstrap import Interval
from stages.reporting.history import History, read_history
from stages.reporting.outcomes import Tally, with_boxes
from stages.scoring.lines import Line
from stages.scoring.metrics import SIZES, Scores, may_tune_on, size_classes
from stages.scoring.probes import IMPLIED, PROBES


@dataclass(frozen=True)
class Split:
    name: str
    scores: dict[str, Any]  # its entry in metrics.json
    lines: list[Line]
    intervals: dict[str, Interval]
    false_matches: Sequence[Line] = ()  # the implied absences that got a match

    @property
    def pictures(self) -> int:
        return len({line["image_id"] for line in self.lines})

    @cached_property
    def boxed(self) -> list[Line]:
        return with_boxes(self.lines)

    @property
    def size_counts(self) -> dict[str, int]:
        sizes = size_classes(np.reshape([line["true_xyxy"] for line in self.boxed], (-1, 4)))
        return {name: int((sizes == n).sum()) for n, name in enumerate(SIZES)}


@dataclass(frozen=True)
class Results:
    splits: list[Split]
    training_lines: list[Line]  # on a sample of the training pictures
    history: History | None

    @cached_property
    def lines(self) -> list[Line]:
        """Of all the held-out splits."""
        return [line for split in self.splits for line in split.lines]

    @property
    def scores(self) -> Scores:
        return {split.name: split.scores for split in self.splits}

    def without_test(self) -> "Results":
        """All that advice may draw on: a change made for a test split's sake spoils its score."""
        return replace(self, splits=[split for split in self.splits if may_tune_on(split.name)])

    def val_curve(self) -> tuple[list[int], list[Tally]]:
        """The steps of validation, and the val splits' pooled Acc@0.5 at each."""
        right: dict[int, float] = defaultdict(float)
        total: dict[int, int] = defaultdict(int)
        for split, curve in self.history.val.items() if self.history else ():
            count = self.scores.get(split, {}).get("expressions", 0)
            for step, per_cent in curve.tolist() if count else ():
                right[int(step)] += per_cent / 100 * count
                total[int(step)] += count
        return list(total), [Tally(round(right[step]), total[step]) for step in total]


def read_results(workspace: Path) -> Results:
    if not (metrics := workspace / METRICS).is_file():
        raise UsageError(f"{metrics} is missing; run `dvc repro evaluate` first")
    splits = []
    for name, scores in json.loads(metrics.read_bytes()).items():
        lines = _read_lines(path := workspace / PREDICTIONS / f"{name}.jsonl")
        if len(lines) != scores["expressions"] + scores.get("absences", 0):
            raise UsageError(f"{path} does not match {metrics}; run `dvc repro evaluate`")
        probes = (
            _read_lines(path.parent / PROBES / path.name) if scores.get("false_matches") else []
        )
        false = [line for line in probes if line["kind"] == IMPLIED and line["matches"]]
        splits.append(Split(name, scores, lines, statistics.intervals(lines), false))
    training = workspace / TRAINING_PREDICTIONS
    training_lines = _read_lines(training) if training.is_file() else []
    return Results(splits, training_lines, read_history(workspace / CURVES))


def _read_lines(path: Path) -> list[Line]:
    with path.open("rb") as file:
        return [json.loads(line) for line in file]
