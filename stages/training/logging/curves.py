"""Averages each step's metrics and records them with DVCLive and the trackers."""

import time
from collections import defaultdict

from stages.common.paths import CURVES
from stages.training.logging.trackers import Point, Trackers


class Curves:
    """`history` lives in the checkpoints: DVC deletes a stage's outputs before it reruns."""

    def __init__(self, history: list[Point], trackers: Trackers) -> None:
        from dvclive import Live  # it loads DVC, which only the main process needs

        self.history, self.trackers = history, trackers
        self.live = Live(str(CURVES), dvcyaml=False, save_dvc_exp=False)
        for step, metrics in history:
            self._write(step, metrics)
        self.restart_clock()

    def restart_clock(self) -> None:
        self.window: dict[str, list[float]] = defaultdict(list)
        self.began, self.waited, self.expressions = time.perf_counter(), 0.0, 0

    def add_steps(self, steps: list[dict[str, float]]) -> None:
        for metrics in steps:
            for name, value in metrics.items():
                self.window[name].append(value)

    def add_means(self, step: int) -> None:
        seconds = time.perf_counter() - self.began
        means = {name: sum(values) / len(values) for name, values in self.window.items()}
        means["speed/expressions_per_second"] = self.expressions / seconds
        means["speed/data_wait_share"] = self.waited / seconds
        self.add(step, means)

    def add(self, step: int, metrics: dict[str, float]) -> None:
        self.history.append((step, metrics))
        self._write(step, metrics)
        self.live.make_summary()
        self.trackers.send(self.history)
        self.restart_clock()

    def close(self) -> None:
        self.live.end()
        self.trackers.close()

    def _write(self, step: int, metrics: dict[str, float]) -> None:
        self.live.step = step
        for name, value in metrics.items():
            self.live.log_metric(name, value)
