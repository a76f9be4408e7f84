"""Reports on a copy of the trained demo, with predictions of a test's own making."""

import json
import shutil

import numpy as np

from model.prediction.grounder import Grounder
from pipeline.shards.mix import Mix
from stages.common.paths import EXAMPLES, MODEL, PREDICTIONS, TRAINING_PREDICTIONS
from stages.reporting.build import build_report
from stages.scoring.explaining import explain_examples
from stages.scoring.metrics import split_metrics
from stages.settings.full import Evaluate

AS_TRAINED = Evaluate(precision="auto", image_size=None, r=None)


def copy_results(trained, folder):
    for part in ("data/shards", "results"):
        shutil.copytree(trained / part, folder / part, copy_function=shutil.copyfile)
    (folder / EXAMPLES).parent.mkdir()
    shutil.copyfile(trained / EXAMPLES, folder / EXAMPLES)
    return folder


def report_on(folder, splits, excluded=0, training=()):
    """Replace what `evaluate` wrote with these lines, and return the page's path."""
    blind = np.array([0, 0, 1, 1])
    metrics = {name: split_metrics(lines, blind, excluded) for name, lines in splits.items()}
    (folder / "results/metrics.json").write_text(json.dumps(metrics))
    files = {PREDICTIONS / f"{name}.jsonl": lines for name, lines in splits.items()}
    for path, lines in (files | {TRAINING_PREDICTIONS: training}).items():
        (folder / path).write_text("".join(json.dumps(line) + "\n" for line in lines))
    shards, grounder = Mix(folder / "data/shards"), Grounder.from_pretrained(folder / MODEL)
    explain_examples(grounder, shards, splits).write(folder / EXAMPLES)
    return build_report(folder, shards, AS_TRAINED)
