"""Scores a saved model on every held-out split."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from model.prediction.grounder import Grounder
from model.preprocessing import truncation_note
from pipeline.shards.manifest import TRAIN
from pipeline.shards.mix import Mix
from stages.common.paths import FEATURES, real_workspace
from stages.runtime.frozen_cache import CACHED, FrozenCache
from stages.runtime.processes import accelerated, count_workers
from stages.scoring.detection import class_metrics
from stages.scoring.lines import Line
from stages.scoring.metrics import Scores, per_cent, split_metrics, with_pooled_val
from stages.scoring.predicting import Predicted, cached_predictor, predict_split
from stages.scoring.pretraining import ENCODER_SAW, overlapping_sets
from stages.scoring.probes import PROBES, all_probes, probe_outcomes
from stages.scoring.seen import unlisted_note
from stages.scoring.table import format_scores
from stages.scoring.text_blind import text_blind_box
from stages.settings.full import Settings


class Evaluated(NamedTuple):
    metrics: Scores
    predictions: dict[str, list[Line]]  # by split, and by the place of each split's probes
    grounder: Grounder


def evaluate(
    model: str | Path,
    shards: Mix,
    settings: Settings,
    as_json: bool = False,
    trust_remote_code: bool = False,
    keep_features: bool = False,
) -> Evaluated | None:
    """Print the scores. The main process returns them, with each split's predictions."""
    chosen = settings.evaluate
    with accelerated(chosen.precision) as (accelerator, precision):
        grounder = Grounder.from_pretrained(
            model,
            device=accelerator.device,
            precision=precision,
            image_size=chosen.image_size,
            r=chosen.r,
            trust_remote_code=trust_remote_code,
        )
        workers = count_workers(settings.run.workers, accelerator.device)
        cache = None
        if grounder.training.get(CACHED):  # Training has then encoded the val pictures already.
            keeps = keep_features and not chosen.image_size
            cache = FrozenCache(grounder.host, real_workspace() / FEATURES, precision, keeps)
        predictor = cached_predictor(grounder, cache)
        predict = partial(predict_split, predictor, shards, show_progress=True)
        results = {
            split: predict(split, accelerator, workers, partial(all_probes, entry["images"]))
            for split, entry in shards.splits.items()
            if split != TRAIN
        }
        if not accelerator.is_main_process:
            return None
    blind_box = text_blind_box(shards)
    metrics: Scores = {
        split: split_metrics(each.lines, blind_box, each.excluded)
        | _further_metrics(each, shards.source_of(split))
        for split, each in results.items()
    }
    metrics = with_pooled_val(metrics)
    for split, scores in metrics.items():
        if shared := overlapping_sets(grounder.host.pretraining_sets(), shards.source_of(split)):
            scores[ENCODER_SAW] = shared
    print(json.dumps(metrics, indent=2) if as_json else format_scores(metrics))
    any_excluded = any(each.excluded for each in results.values())
    if any_excluded and (note := unlisted_note(grounder.training.get("pictures", []))):
        print(note, file=sys.stderr)
    if not grounder.calibration.answers:
        print("This model was not calibrated, so its score is not a probability.", file=sys.stderr)
    if cut := sum(scores.get("truncated", 0) for scores in metrics.values()):
        print(truncation_note(cut, "held-out", grounder.host.config), file=sys.stderr)
    probes = {f"{PROBES}/{split}": each.probes for split, each in results.items() if each.probes}
    lines = {split: each.lines for split, each in results.items()}
    return Evaluated(metrics, lines | probes, grounder)


def _further_metrics(predicted: Predicted, source: dict[str, Any]) -> dict[str, Any]:
    """The probes' scores and, for exhaustive labels, those of detection."""
    lines, probes = predicted.lines, predicted.probes
    metrics: dict[str, Any] = {}
    for name, went_well in probe_outcomes(lines, probes).items():
        metrics |= {name: per_cent(went_well), f"{name}_probes": len(went_well)}
    if source.get("exhaustive"):
        metrics |= class_metrics(lines + probes, source["classes"])
    return metrics
