"""Scores for each group of expressions, the worst first."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from model.frames import filled_frame
from stages.reporting.groups import Grouping, groupings
from stages.reporting.outcomes import Tally, measure
from stages.scoring.examples import Framing
from stages.scoring.lines import Line
from stages.scoring.matching import true_boxes

MOST_ROWS = 100
THICKNESS, BOX_COUNT = "target size", "number of boxes"
THICKNESS_EDGES = (4, 8, 16, 32, 64, 128)


@dataclass(frozen=True)
class Group:
    by: str
    name: str
    positions: list[int]  # among the held-out lines
    tallies: dict[str, Tally]  # by metric

    @property
    def key(self) -> str:
        """Names it in the gallery's address."""
        return f"{self.by}: {self.name}"


@dataclass(frozen=True)
class Breakdown:
    by: str
    groups: list[Group]
    left_out: int  # better groups, past MOST_ROWS

    @property
    def metrics(self) -> list[str]:
        names = self.groups[0].tallies
        return [name for name in names if any(g.tallies[name].total for g in self.groups)]


def breakdowns(lines: Sequence[Line], thickness: np.ndarray) -> list[Breakdown]:
    metrics = ["acc50", "untrained_acc50"]
    if any("true_boxes" in line for line in lines):
        metrics += ["precision_at_f1", "no_target_acc"]
    values = {metric: measure(lines, metric) for metric in metrics}

    def scored(by: str, grouping: Grouping) -> list[Group]:
        return [
            Group(by, name, own, {metric: Tally.of(each[own]) for metric, each in values.items()})
            for name, own in grouping.items()
        ]

    tables = {by: sorted(scored(by, each), key=_badness) for by, each in groupings(lines).items()}
    if len(counts := _by_box_count(lines)) > 1:
        tables[BOX_COUNT] = scored(BOX_COUNT, counts)
    tables[THICKNESS] = scored(THICKNESS, _by_thickness(thickness))
    return [
        Breakdown(by, groups[:MOST_ROWS], len(groups[MOST_ROWS:]))
        for by, groups in tables.items()
        if groups
    ]


def target_thickness(lines: Sequence[Line], framing: Framing | None) -> np.ndarray:
    """The true box's shorter side in the model's input, the median of several, or NaN.

    Without a model's framing, it is in the original's pixels.
    """
    found = np.full(len(lines), math.nan)
    for n, line in enumerate(lines):
        if boxes := true_boxes(line):
            width, height = line["image_size"]
            frame = framing.frame(width, height) if framing else filled_frame(width, height)
            found[n] = median(
                min((x2 - x1) * frame.width / width, (y2 - y1) * frame.height / height)
                for x1, y1, x2, y2 in boxes
            )
    return found


def _badness(group: Group) -> tuple[float, int]:
    """A phrase that is only ever absent has no Acc@0.5, and goes by how often that was told."""
    tally = group.tallies["acc50"]
    tally = tally if tally.total else group.tallies["no_target_acc"]
    return tally.per_cent, -tally.total


def _by_box_count(lines: Sequence[Line]) -> Grouping:
    names, groups = ("none", "one", "several"), defaultdict(list)
    for position, line in enumerate(lines):
        groups[min(2, len(true_boxes(line)))].append(position)
    return {names[count]: groups[count] for count in sorted(groups)}


def _by_thickness(thickness: np.ndarray) -> Grouping:
    groups = {}
    for low, high in zip((0, *THICKNESS_EDGES), (*THICKNESS_EDGES, math.inf), strict=True):
        name = f"{low} px or more" if high == math.inf else f"{low} to {high} px"
        groups[name] = np.flatnonzero((low <= thickness) & (thickness < high)).tolist()
    return {name: own for name, own in groups.items() if own}
