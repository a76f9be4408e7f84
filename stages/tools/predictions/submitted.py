"""Joins another model's files of answers to splits, in which each expression must be once."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.common.data_config import BoxUnit
from pipeline.common.errors import DataError
from pipeline.common.problems import Problems
from pipeline.export.dialects import Dialect
from pipeline.index.table import Box
from pipeline.index.units import FULL_SIDE, MEANINGS, in_pixels, likely_unit
from pipeline.shards.geometry import box_in_original
from pipeline.shards.mix import Mix
from pipeline.sources.labels.documents import parse_lines, read_text
from stages.common.errors import UsageError
from stages.scoring.lines import (
    MOST_MATCHES,
    NO_BOX,
    TELLING_IOU,
    TELLING_IOU_GAIN,
    Line,
    answered,
    check_original_pixels,
    line_order,
    truth_lines,
)
from stages.scoring.matching import BAD_REPLY, REPLY_FAULTS
from stages.scoring.metrics import MERGE_FIGURES
from stages.scoring.overlap import box_iou
from stages.tools.predictions.replies import answer_reply, frame_advice

LARGEST_EDGE = 1e9
SHOWN_IDS = 5


def read_submitted(
    paths: Sequence[Path],
    shards: Mix,
    splits: Sequence[str],
    unit: BoxUnit | None = None,
    dialect: Dialect | None = None,
) -> dict[str, list[Line]]:
    """Only the answers are taken from the files: the truth and the IoU come from the shards."""
    known = list(shards.splits)
    sheets = {split: _AnswerSheet(shards, split, unit, dialect) for split in splits}
    problems = Problems()
    for path, number, value in _values(paths):
        try:
            given = _has_sentence_id(value)
            sheets[_split_of(given, path, sheets, known)].add(given, path, number)
        except UsageError as error:
            problems.add(f"{path.name}, line {number}: {error}")
    files = ", ".join(path.name for path in paths)
    for sheet in sheets.values():
        for gap in sheet.gaps(files):
            problems.add(gap)
    problems.raise_any()
    for sheet in sheets.values():
        sheet.check_frame(files)
    return {split: sorted(sheet.lines.values(), key=line_order) for split, sheet in sheets.items()}


class _AnswerSheet:
    """One split's expressions, and the answers that have come for them, by sentence id."""

    def __init__(
        self, shards: Mix, split: str, unit: BoxUnit | None, dialect: Dialect | None
    ) -> None:
        self.split, self.unit, self.dialect = split, unit, dialect
        catalog = shards.catalog(split)
        self.samples = [catalog.load(n)[1] for n in range(len(catalog.samples))]
        self.truths = {str(e["sentence_id"]): e for s in self.samples for e in truth_lines(s)}
        if len(self.truths) < len(catalog.queries):
            raise UsageError(
                f"{split} joins datasets whose sentence ids overlap; score a held-out split"
            )
        self.has_several = bool((catalog.expressions["boxes"] > 1).any())
        self.lines: dict[str, Line] = {}
        self.places: dict[str, tuple[Path, int]] = {}

    def add(self, given: dict[str, Any], path: Path, number: int) -> None:
        key = _id(given["sentence_id"])
        if key not in self.truths:
            raise UsageError(f"{self.split} has no sentence_id {key[:40]!r}")
        if key in self.places:
            file, first = self.places[key]
            where = f"line {first}" if file == path else f"{file.name}, line {first}"
            raise UsageError(f"sentence_id {key} is repeated from {where}")
        self.places[key] = path, number
        _check_same_expression(given, truth := self.truths[key])
        if self.dialect:
            self.lines[key] = answer_reply(truth, given, self.dialect, self.has_several)
        else:
            self.lines[key] = _answer(truth, given, self.unit)

    def gaps(self, files: str) -> Iterator[str]:
        if missing := [key for key in self.truths if key not in self.places]:
            yield (
                f"{files}: {len(missing):,} of the {len(self.truths):,} expressions of "
                f"{self.split} are missing, such as sentence_id {', '.join(missing[:SHOWN_IDS])}"
            )
        unscored = [key for key, line in self.lines.items() if "score" not in line]
        if 0 < len(unscored) < len(self.lines):
            path, number = self.places[unscored[0]]
            yield f"{path.name}, line {number}: it has no score; give one on all lines or none"

    def check_frame(self, files: str) -> None:
        lines = list(self.lines.values())
        if self.dialect:
            stored = {each["image_id"]: (each["width"], each["height"]) for each in self.samples}
            if advice := frame_advice(lines, stored, self.has_several):
                print(f"Warning: in {self.split}, {advice}", file=sys.stderr)
            return
        check_original_pixels(lines, self.samples)
        if self.unit is None and (likely := _likelier_unit(lines, self.samples)):
            raise UsageError(
                f"{files}: its boxes look like {MEANINGS[likely]}. Give them in pixels, or give "
                f"their unit to tobvg score: --box-unit {likely} (or pixels)"
            )


def _values(paths: Sequence[Path]) -> Iterator[tuple[Path, int, Any]]:
    for path in paths:
        text = read_text(path)
        if text.lstrip()[:1] not in ("", "{"):
            raise UsageError(f"{path.name} is not JSON Lines: write one whole object on each line")
        yield from ((path, number, value) for number, value in parse_lines(text))


def _split_of(
    given: dict[str, Any], path: Path, sheets: dict[str, _AnswerSheet], known: list[str]
) -> str:
    """The one that the line names, or else its file, or else the only one that has its id."""
    if (named := given.get("split")) in known:
        if named not in sheets:
            raise UsageError(f"it is for {named}; add --split {named}, or leave it out")
        return named
    if path.stem in sheets:
        return path.stem
    key = _id(given["sentence_id"])
    holders = [split for split, sheet in sheets.items() if key in sheet.truths]
    if len(holders) > 1:
        raise UsageError(
            f"{' and '.join(holders)} each have a sentence_id {key}; give the line its split, or "
            "give each split a file of its name"
        )
    if not holders:
        raise UsageError(f"{' or '.join(sheets)} has no sentence_id {key[:40]!r}")
    return holders[0]


def _likelier_unit(lines: list[Line], samples: list[dict[str, Any]]) -> BoxUnit | None:
    """The unit that the boxes seem to be in, if it is not pixels."""
    matches = [match for line in lines for match in line["matches"]]
    for each in (lines, matches):
        if 0 < max((edge for boxed in each for edge in boxed["bbox_xyxy"]), default=0) < 1.5:
            return "fraction"
    lines = [line for line in lines if line["true_xyxy"] and any(line["bbox_xyxy"])]
    sized = [(tuple(line["bbox_xyxy"]), tuple(line["image_size"])) for line in lines]
    by_id = {sample["image_id"]: sample for sample in samples}

    truths = np.reshape([line["true_xyxy"] for line in lines], (-1, 4))

    def mean_iou(boxes: Iterable[Sequence[float]]) -> float:
        return float(box_iou(list(boxes), truths).mean()) if lines else 0

    ious = {unit: mean_iou(in_pixels(box, unit, size) for box, size in sized) for unit in FULL_SIDE}
    unit = max(ious, key=ious.__getitem__)
    as_reduced = (box_in_original(by_id[line["image_id"]], line["bbox_xyxy"]) for line in lines)
    gain = ious[unit] - max(mean_iou(box for box, _ in sized), mean_iou(as_reduced))
    # A weak model gains little from its true unit, and then the range of its numbers must agree.
    is_telling = gain > TELLING_IOU_GAIN and ious[unit] > TELLING_IOU
    return unit if is_telling or (gain > 0 and unit == likely_unit(sized)) else None


def _answer(truth: Line, given: dict[str, Any], unit: BoxUnit | None) -> Line:
    """The box and the matches each stand in for the other."""
    box, matches = given.get("bbox_xyxy"), given.get("matches")

    def in_original(numbers: Any) -> list[float]:
        return list(in_pixels(_box(numbers), unit, truth["image_size"]))

    if box is None and matches is None and "reply" in given:
        raise UsageError("it has a reply and no box; name the model with --replies")
    if matches is None:
        matches = [{"bbox_xyxy": box}]
    if not isinstance(matches, list) or not all(isinstance(each, dict) for each in matches):
        raise UsageError("matches must be a list of objects, each with a bbox_xyxy")
    if len(matches) > MOST_MATCHES:
        raise UsageError(f"it has over {MOST_MATCHES:,} matches; give those that the model accepts")
    matches = [
        {"bbox_xyxy": in_original(m.get("bbox_xyxy")), "score": _share(m, "score")} for m in matches
    ]
    if box is None:
        best = max(matches, key=lambda each: each["score"] or 0, default={"bbox_xyxy": NO_BOX})
        box = best["bbox_xyxy"]
    else:
        box = in_original(box)
    line = answered(truth, box) | {name: _share(given, name) for name in MERGE_FIGURES}
    if (score := _share(given, "score")) is not None:
        line["score"] = score
    if given.get(BAD_REPLY) in REPLY_FAULTS and not matches:  # as `score --out` wrote it
        line[BAD_REPLY] = given[BAD_REPLY]
    return line | {"matches": matches}


def _share(given: dict[str, Any], name: str) -> float | None:
    value = given.get(name)
    if value is None or (isinstance(value, int | float) and 0 <= value <= 1):
        return value
    raise UsageError(f"{name} must be from 0 to 1, or null")


def _has_sentence_id(given: Any) -> dict[str, Any]:
    if isinstance(given, DataError):
        raise UsageError(str(given))
    if not isinstance(given, dict) or "sentence_id" not in given:
        raise UsageError("it has no sentence_id")
    return given


def _id(value: Any) -> str:
    """41, "41" and, from a data frame, 41.0 are one id."""
    return str(value).removesuffix(".0")


def _check_same_expression(given: dict[str, Any], truth: Line) -> None:
    """Datasets reuse sentence ids, so these catch a file that was made for another."""
    for key in ("image_id", "ref_id"):
        if given.get(key) is not None and _id(given[key]) != str(truth[key]):
            raise UsageError(
                f"sentence_id {truth['sentence_id']} has {key} {truth[key]} in the shards, "
                f"not {str(given[key])[:40]!r}"
            )


def _box(box: Any) -> Box:
    if not (
        isinstance(box, list)
        and len(box) == 4
        and all(type(edge) in (int, float) and abs(edge) < LARGEST_EDGE for edge in box)
    ):
        raise UsageError("bbox_xyxy must be four finite numbers")
    if box[2] < box[0] or box[3] < box[1]:
        raise UsageError(f"bbox_xyxy {box} ends before it starts; give x1, y1, x2, y2, not a size")
    return box[0], box[1], box[2], box[3]
