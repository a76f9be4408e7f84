"""Runs a study's queue as DVC experiments, and remembers the scores of those that are done."""

import json
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Lock

import dvc.api
import psutil
from dvc.exceptions import DvcException

from pipeline.common.atomic import write_atomically
from stages.common import dvc_command
from stages.common.errors import UsageError
from stages.common.params import PARAMS, flatten, read_yaml
from stages.common.paths import METRICS, STUDIES
from stages.scoring.metrics import Scores
from stages.tools.git import git
from stages.tools.studies.inputs import Inputs
from stages.tools.studies.plan import Run

RUNS = STUDIES / "runs"
AFTER_SHARDS = ("stages.train", "stages.evaluate")
POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Experiment:
    run: Run
    name: str
    key: str  # equal for runs that give the same result, in whichever study

    @property
    def log(self) -> Path:
        return RUNS / f"{self.key}.log"

    @property
    def error_file(self) -> Path:
        """Where a stage that stops at a user's mistake leaves its message."""
        return RUNS / f"{self.key}.error"

    def reason(self) -> str:
        said = [self.error_file.read_text(encoding="utf-8")] if self.error_file.exists() else []
        return "; ".join([*said, f"see {self.log}"])

    def scores(self) -> Scores | None:
        """None until the run is done. Copied out of DVC, so that a table outlives `dvc gc`."""
        saved = RUNS / f"{self.key}.json"
        if not saved.exists():
            refs = git(Path(), "for-each-ref", "--format=%(objectname) %(refname)", "refs/exps")
            if not (found := re.search(rf"^(\w+) .*/(.*-{self.key})$", refs, re.MULTILINE)):
                return None
            try:
                metrics = dvc.api.read(METRICS.as_posix(), rev=found[1])
            except DvcException:
                raise UsageError(
                    f"DVC's cache has lost the scores of {found[2]}; `dvc exp remove {found[2]}` "
                    "lets it run again"
                ) from None
            RUNS.mkdir(parents=True, exist_ok=True)
            write_atomically(saved, metrics)
        return json.loads(saved.read_bytes())


def name_experiments(study: str, runs: list[Run], inputs: Inputs) -> Iterator[Experiment]:
    for run in runs:
        key = inputs.key(run.settings)
        words = f"{study} {run.row.partition(' (')[0]} {run.dataset or ''} seed{run.seed} {key}"
        yield Experiment(run, "-".join(re.findall(r"[a-z0-9]+\+?", words.lower())), key)


class Queue:
    """Each run is a `dvc exp run --temp`, which leaves the workspace's own results alone.

    DVC's celery queue is not used: its workers outlive Ctrl-C, and would run the user's other
    queued experiments too.
    """

    def __init__(self, experiments: list[Experiment]) -> None:
        self.waiting = list({each.key: each for each in experiments if not each.scores()}.values())
        self.failed: list[Experiment] = []
        self._starting, self._stopping = Lock(), False
        self._processes: list[subprocess.Popen[bytes]] = []

    def run(self, environments: list[dict[str, str]]) -> None:
        """One job for each of `environments`, whose variables confine it to its own devices."""
        idle: SimpleQueue[dict[str, str]] = SimpleQueue()
        for environment in environments:
            idle.put(environment)

        def run_on_idle_devices(experiment: Experiment) -> None:
            environment = idle.get()
            try:
                self._run(experiment, environment)
            finally:
                idle.put(environment)

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with ThreadPoolExecutor(len(environments)) as pool:
            try:
                list(pool.map(run_on_idle_devices, self.waiting))
            except KeyboardInterrupt:
                self._interrupt()
                raise
            finally:
                self._stopping = True

    def _run(self, experiment: Experiment, environment: dict[str, str]) -> None:
        # Runs start one at a time: DVC briefly stashes the workspace for each, and waiting until
        # this one trains lets the next take its shards from DVC's cache.
        with self._starting:
            if self._stopping:
                return
            process = self._start(experiment, environment)
            while process.poll() is None and not _stage_processes(process.pid, AFTER_SHARDS):
                time.sleep(POLL_SECONDS)
        process.wait()
        if self._stopping:
            return
        with self._starting:
            scores = experiment.scores()
        if not scores:
            self.failed.append(experiment)
        print(f"{'Done' if scores else 'Failed'}: {experiment.name}", flush=True)

    def _start(
        self, experiment: Experiment, environment: dict[str, str]
    ) -> subprocess.Popen[bytes]:
        settings = experiment.run.settings
        if Inputs().key(settings) != experiment.key:
            raise UsageError("the code or data changed during the study, so rows would not compare")
        current = flatten(read_yaml(PARAMS))
        changes = [
            # "++" adds a key that params.yaml lacks.
            f"--set-param=++{key}={json.dumps(value, ensure_ascii=False)}"
            for key, value in settings.items()
            if key not in current or value != current[key]
        ]
        command = ["--wait-for-lock", "exp", "run", "evaluate", "--temp", "--name", experiment.name]
        place = f"{len(self._processes) + 1}/{len(self.waiting)}"
        print(f"Starting {place}: {experiment.name}, logged in {experiment.log}", flush=True)
        experiment.error_file.unlink(missing_ok=True)
        own = {"TOBVG_ERROR_FILE": str(experiment.error_file.resolve())}
        with experiment.log.open("wb") as log:
            self._processes.append(
                subprocess.Popen(
                    [*dvc_command.DVC, *command, *changes],
                    env=dvc_command.environment() | environment | own,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                )
            )
        return self._processes[-1]

    def _interrupt(self) -> None:
        self._stopping = True
        print("Stopping; the same command carries on.", flush=True)
        while alive := [each for each in self._processes if each.poll() is None]:
            # Only the stages are signalled, so that they save first and DVC then clears up.
            for stage in (
                each for run in alive for each in _stage_processes(run.pid, ("stages.",))
            ):
                with suppress(psutil.NoSuchProcess):
                    stage.terminate()
            time.sleep(1)


def _stage_processes(dvc_pid: int, modules: tuple[str, ...]) -> list[psutil.Process]:
    """The processes under DVC that run a module whose name starts like one of `modules`."""
    found = []
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(dvc_pid).children(recursive=True):
            with suppress(psutil.Error):
                if any(word.startswith(modules) for word in child.cmdline()):
                    found.append(child)
    return found
