"""Reads what `evaluate` wrote, and the photos that it scored."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.shards.catalog import read_catalog
from stages.common.errors import UsageError
from stages.reporting import statistics
from stages.scoring.lines import Line
from stages.scoring.metrics import SIZES, size_classes


@dataclass(frozen=True)
class Split:
    name: str
    scores: dict[str, Any]  # its entry in metrics.json
    lines: list[Line]
    intervals: dict[str, statistics.Interval]

    @property
    def pictures(self) -> int:
        return len({line["image_id"] for line in self.lines})

    @property
    def size_counts(self) -> dict[str, int]:
        sizes = size_classes(np.reshape([line["true_xyxy"] for line in self.lines], (-1, 4)))
        return {name: int((sizes == n).sum()) for n, name in enumerate(SIZES)}


def read_splits(metrics: Path, predictions: Path) -> list[Split]:
    if not metrics.is_file():
        raise UsageError(f"{metrics} is missing; run `dvc repro evaluate` first")
    splits = []
    for name, scores in json.loads(metrics.read_bytes()).items():
        with (predictions / f"{name}.jsonl").open("rb") as file:
            lines = [json.loads(line) for line in file]
        if len(lines) != scores["expressions"]:
            raise UsageError(f"{file.name} does not match {metrics}; run `dvc repro evaluate`")
        splits.append(Split(name, scores, lines, statistics.intervals(lines)))
    return splits


class Photos:
    """The view-0 sample of any picture in these splits, read when it is asked for."""

    def __init__(self, shards: Path, splits: list[str]) -> None:
        catalogs = (read_catalog(shards, split, 0) for split in splits)
        self._places = {
            image_id: (catalog, row)
            for catalog in catalogs
            for row, image_id in enumerate(catalog.samples["image_id"].tolist())
        }

    def ids(self) -> list[int]:
        return list(self._places)

    def load(self, image_id: int) -> tuple[bytes, dict[str, Any]]:
        if image_id not in self._places:
            raise UsageError(f"picture {image_id} is not in the shards; run `dvc repro evaluate`")
        catalog, row = self._places[image_id]
        return catalog.load(row)
