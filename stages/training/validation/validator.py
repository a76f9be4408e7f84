"""Scores a run's weights on the val splits, and calibrates them there."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from accelerate import Accelerator

from model.prediction.calibration import Calibration
from model.prediction.grounder import Grounder
from pipeline.shards.mix import Mix
from stages.runtime.frozen_cache import FrozenCache
from stages.scoring.absent_phrases import AbsentPhrases
from stages.scoring.detection import class_metrics
from stages.scoring.lines import Line
from stages.scoring.metrics import accuracy
from stages.scoring.predicting import cached_predictor, predict_split
from stages.scoring.probes import absence_probes
from stages.training.validation.calibration import calibrate
from stages.training.validation.class_calibration import calibrate_classes
from stages.training.validation.selection import val_splits


class Validated(NamedTuple):
    scores: dict[str, float]  # each split's Acc@0.5
    deciding: float | None  # over the splits that choose the epoch: that, or exhaustive labels' AP
    calibration: Calibration  # fitted to all the splits together
    ap: float | None = None


@dataclass(frozen=True)
class Validator:
    grounder: Grounder  # around the host that is being trained
    cache: FrozenCache | None
    mix: Mix
    select_on: list[str]
    absent_phrases: AbsentPhrases | None
    accelerator: Accelerator
    workers: int

    def __call__(self) -> Validated:
        predictor, host = cached_predictor(self.grounder, self.cache), self.grounder.host
        probe = partial(absence_probes, self.absent_phrases)
        host.eval()
        splits = {
            split: predict_split(predictor, self.mix, split, self.accelerator, self.workers, probe)
            for split in val_splits(self.mix.manifest)
        }
        host.train()
        found = [pair for each in splits.values() for pair in each.found]
        calibration = (
            calibrate_classes(found, host.class_names) if host.class_names else calibrate(found)
        )
        source = self.mix.source
        # Which objects match, and so a class's box and AP, follows from the calibration.
        again = host.class_names or source.get("exhaustive")
        lines = {
            split: [
                predictor.answered(line, finding, calibration) if again else line
                for line, finding in each.found
            ]
            for split, each in splits.items()
        }
        scores = {split: score for split in lines if (score := _accuracy(lines[split])) is not None}
        deciding = [line for split in self.select_on for line in lines[split]]
        if source.get("exhaustive"):
            ap = class_metrics(deciding, source["classes"]).get("ap")
            return Validated(scores, ap, calibration, ap)
        return Validated(scores, _accuracy(deciding), calibration)


def _accuracy(lines: list[Line]) -> float | None:
    ious = [line["iou"] for line in lines if line["true_xyxy"]]
    return accuracy(ious) if ious else None
