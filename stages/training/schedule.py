"""How long a run is, how far it has come, and the learning rate on the way."""

import math
from dataclasses import dataclass, field
from typing import Self

from stages.settings.train import Train

DROP_FACTOR = 0.1
LOGGED_STEPS = 200  # about this many in a whole run, besides each epoch's last


@dataclass
class Position:
    """How far a run has come. Data order, schedule and random states all follow from it."""

    epoch: int = 0
    step: int = 0  # within the epoch
    best_score: float | None = None
    best_epoch: int | None = None
    curves: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    past_max_steps: bool = False  # it was continued for a stated number of epochs


@dataclass(frozen=True)
class Schedule:
    epochs: int
    epoch_steps: int
    validate_every: int

    @classmethod
    def of(cls, train: Train, expressions: int, position: Position) -> Self:
        """A run that `train.max_steps` shortens still validates as many times."""
        epoch_steps, epochs = math.ceil(expressions / train.batch_size), train.epochs
        if train.max_steps and not position.past_max_steps:
            epochs = min(epochs, max(1, round(train.max_steps / epoch_steps)))
        return cls(epochs, epoch_steps, max(1, round(train.validate_every * epochs / train.epochs)))

    @property
    def steps(self) -> int:
        return self.epochs * self.epoch_steps

    def step_at(self, position: Position) -> int:
        return position.epoch * self.epoch_steps + position.step

    def logs_after(self, steps: int) -> bool:
        return steps % math.ceil(self.steps / LOGGED_STEPS) == 0 or steps % self.epoch_steps == 0

    def validates_after(self, epoch: int) -> bool:
        return (epoch + 1) % self.validate_every == 0 or epoch + 1 == self.epochs


def steps_in(fraction: float, total: int) -> int:
    return round(fraction * total)


def rate_factor(train: Train, step: int, total: int) -> float:
    """The schedule is a function of the step, so it is the same for any number of processes."""
    rising = min(1.0, (step + 1) / max(1, steps_in(train.warmup, total)))
    if train.schedule == "cosine":
        return rising * (1 + math.cos(math.pi * step / total)) / 2
    drops = step // max(1, steps_in(train.lr_drop, total))
    return rising * DROP_FACTOR ** (drops if train.schedule == "repeated" else min(drops, 1))
