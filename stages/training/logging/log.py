"""What the main process shows and records during a run. On the others it does nothing."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.common.progress import announce, progress
from stages.training.data.batches import Pass
from stages.training.logging.curves import Curves
from stages.training.logging.time_left import TimeLeft
from stages.training.schedule import Schedule


class Log:
    def __init__(self, curves: Curves | None, schedule: Schedule, step: int) -> None:
        self.curves, self.schedule, self.time_left = curves, schedule, TimeLeft()
        steps = range(step, schedule.steps)
        self.bar = progress(steps, total=schedule.steps, label="train", unit="steps", start=step)
        if curves:
            next(self.bar, None)

    def timing(self, batches: Iterable[Any]) -> Iterator[Any]:
        """Yield an epoch's batches, and note how long each was waited for."""
        if self.curves:
            self.curves.restart_clock()
        asked = time.perf_counter()
        for batch in batches:
            self.waited = time.perf_counter() - asked
            yield batch
            asked = time.perf_counter()

    def count_step(self, batch: list[Pass], step: int) -> None:
        if self.curves:
            self.curves.expressions += sum(sum(each.counts) for each in batch)
            self.curves.waited += self.waited
            self.time_left.add_step(self.schedule.steps - step)
            next(self.bar, None)

    def add_metrics(self, steps: list[dict[str, float]], step: int) -> None:
        if self.curves:
            self.curves.add_steps(steps)
            if self.schedule.logs_after(step):
                self.curves.add_means(step)

    def add_scores(self, step: int, epoch: int, scores: dict[str, float], ap: float | None) -> None:
        if self.curves and scores:
            self.curves.add(step, {f"val/{split}": score for split, score in scores.items()})
            listed = ", ".join(f"{split} {score:.1f}" for split, score in scores.items())
            announce(
                f"epoch {epoch}: Acc@0.5 on {listed}" + ("" if ap is None else f"; AP {ap:.1f}")
            )
