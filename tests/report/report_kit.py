"""Reports on a copy of the trained demo, with predictions of a test's own making."""

import json
import shutil

import numpy as np

from pipeline.shards.mix import Mix
from stages.common.paths import PREDICTIONS, TRAINING_PREDICTIONS
from stages.reporting.build import build_report
from stages.scoring.metrics import split_metrics
from stages.settings.full import Evaluate

AS_TRAINED = Evaluate(precision="auto", image_size=None, r=None)


def copy_results(trained, folder):
    for part in ("data/shards", "results"):
        shutil.copytree(trained / part, folder / part, copy_function=shutil.copyfile)
    return folder


def report_on(folder, splits, excluded=0, training=()):
    """Replace what `evaluate` wrote with these lines, and return the page's path."""
    blind = np.array([0, 0, 1, 1])
    metrics = {name: split_metrics(lines, blind, excluded) for name, lines in splits.items()}
    (folder / "results/metrics.json").write_text(json.dumps(metrics))
    files = {PREDICTIONS / f"{name}.jsonl": lines for name, lines in splits.items()}
    for path, lines in (files | {TRAINING_PREDICTIONS: training}).items():
        (folder / path).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return build_report(folder, Mix(folder / "data/shards"), AS_TRAINED)
