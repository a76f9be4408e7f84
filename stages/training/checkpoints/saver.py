"""Holds a run's position, and decides when to save it and which weights are the best."""

import time
from functools import partial
from pathlib import Path

from model.prediction.calibration import CALIBRATION, Calibration
from model.prediction.grounder import Grounder
from model.storage import save_model
from model.storage.card import VAL_SCORES
from stages.settings.full import Settings
from stages.training.checkpoints import files
from stages.training.checkpoints.continuing import continued_position
from stages.training.checkpoints.identity import same_recipe
from stages.training.checkpoints.runs import RunFolder
from stages.training.schedule import Position, Schedule
from stages.training.stepper import Stepper
from stages.training.validation.validator import Validated

SHORT_EPOCH_MINUTES = 1.0  # an epoch that is not validated is saved if the last checkpoint is older


class Saver:
    def __init__(
        self,
        run: RunFolder,
        checkpoint: Path | None,
        model: Grounder,
        stepper: Stepper,
        select_on: list[str],
    ) -> None:
        self.run, self.latest, self.model, self.stepper = run, checkpoint, model, stepper
        self.settings: Settings = stepper.settings
        self.selection = [model.training["shards"]["sha256"], *select_on]
        self.best: Path | None = None
        self.position = self._restore(checkpoint) if checkpoint else Position()
        self.schedule = Schedule.of(
            self.settings.train, model.training["expressions"], self.position
        )
        self.position.step = min(self.position.step, self.schedule.epoch_steps)
        self.saved_at = time.monotonic()

    def save_if_overdue(self) -> None:
        if self.is_overdue() and self.position.step < self.schedule.epoch_steps:
            self.save()

    def end_epoch(self, validated: Validated | None) -> None:
        position = self.position
        position.epoch, position.step = position.epoch + 1, 0
        if validated:
            score = validated.deciding
            # A tie goes to the later weights, which have trained longer.
            is_best = score is not None and score >= (position.best_score or 0)
            if is_best:
                position.best_score, position.best_epoch = score, position.epoch
            self.save(is_best, validated)
        elif self.is_overdue(SHORT_EPOCH_MINUTES):
            self.save()

    def save(self, is_best: bool = False, validated: Validated | None = None) -> None:
        """Weights that have just been validated, as any that are exported, get a calibration."""
        if self.stepper.accelerator.is_main_process:
            fitted = (validated.calibration if validated else Calibration()).model_dump()
            record = self.model.training | {"epochs": self.position.epoch, CALIBRATION: fitted}
            record[VAL_SCORES] = validated.scores if validated else {}
            tokenizer = self.model.preprocessor.tokenizer
            save = partial(save_model, host=self.model.host, tokenizer=tokenizer, training=record)
            state = {**self.stepper.state_dict(), "selection": self.selection}
            before = self.latest
            self.latest = files.write_checkpoint(
                self.run, self.position, state, save, self.best, is_best
            )
            self.best = self.latest / files.BEST if is_best or self.best else None
            if before and before.parent != self.run.path:
                RunFolder(before.parent).mark_continued(self.run)
        self.saved_at = time.monotonic()

    def kept_model(self) -> Path:
        assert self.latest, "the last epoch ends with a checkpoint"
        return self.best or self.latest / files.MODEL

    def is_overdue(self, minutes: float = float("inf")) -> bool:
        minutes = min(minutes, self.settings.run.checkpoint_minutes)
        return time.monotonic() - self.saved_at >= 60 * minutes

    def _restore(self, checkpoint: Path) -> Position:
        position, state = files.read_checkpoint(checkpoint)
        self.stepper.load_state_dict(state)
        theirs, ours = RunFolder(checkpoint.parent).identity(), self.run.identity()
        expressions = self.model.training["expressions"]
        position = continued_position(position, theirs, ours, self.settings.train, expressions)
        if same_recipe(theirs, ours) and state["selection"] == self.selection:
            self.best = checkpoint / files.BEST if position.best_epoch else None
        else:  # the other run's best weights and scores are no results of these settings
            position.best_score = position.best_epoch = None
            is_val = (any(name.startswith("val/") for name in each) for _, each in position.curves)
            position.curves = [
                each for each, val in zip(position.curves, is_val, strict=True) if not val
            ]
        return position
