"""Writes scores and the predictions behind them."""

import json
from pathlib import Path

from pipeline.common.atomic import atomic_folder, write_atomically
from stages.common.paths import METRICS, PREDICTIONS
from stages.scoring.lines import Line, write_lines
from stages.scoring.metrics import Scores


def write_results(out: Path, metrics: Scores, predictions: dict[str, list[Line]]) -> None:
    target = out / METRICS.name
    with atomic_folder(out / PREDICTIONS.name) as folder:
        for split, lines in predictions.items():
            (folder / split).parent.mkdir(exist_ok=True)
            write_lines(folder / f"{split}.jsonl", lines)
        target.unlink(missing_ok=True)
    write_atomically(target, json.dumps(metrics, indent=2) + "\n")
