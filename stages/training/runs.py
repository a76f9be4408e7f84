"""Each run's folder in .checkpoints/: which one a run gets, and which it may resume."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stages.common.errors import UsageError
from stages.common.paths import real_workspace
from stages.training.identity import differences, fingerprint

CHECKPOINTS = Path(".checkpoints")
SHOWN_DIFFERENCES = 8


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def name(self) -> Path:
        return CHECKPOINTS / self.path.name

    @property
    def finished(self) -> bool:
        return (self.path / "finished").exists()

    def finish(self) -> None:
        (self.path / "finished").touch()

    def checkpoints(self) -> list[Path]:
        """The whole ones, oldest first. One that is being written has another name."""
        return sorted(self.path.glob("checkpoint-*"))

    def identity(self) -> dict[str, Any]:
        return json.loads((self.path / "run.json").read_bytes())

    def lock(self) -> FileLock:
        """Held while a run lives; the system frees it when the run dies."""
        return FileLock(self.path / "lock", blocking=False)


@contextmanager
def claim_run(identity: dict[str, Any]) -> Iterator[RunFolder]:
    """The folder of an unfinished, idle run with this identity; else a new one."""
    name = fingerprint(identity)
    for number in itertools.count(1):
        run = RunFolder(real_workspace() / CHECKPOINTS / f"{name}-{number}")
        run.path.mkdir(parents=True, exist_ok=True)
        lock = run.lock()
        try:
            lock.acquire()
        except Timeout:
            continue
        try:
            if not run.finished:
                if not run.checkpoints():
                    (run.path / "run.json").write_text(json.dumps(identity, indent=1), "utf-8")
                yield run
                return
        finally:
            lock.release()


def choose_checkpoint(
    run: RunFolder, identity: dict[str, Any], resume_from: Path | None
) -> Path | None:
    """The checkpoint to start from, if any, with a word on why."""
    if own := run.checkpoints():
        print(f"Resuming {run.name}.")
        return own[-1]
    if resume_from:
        other = RunFolder(real_workspace() / resume_from)
        if not other.checkpoints():
            raise UsageError(f"train.resume_from: {resume_from} holds no checkpoint")
        print(f"Continuing {resume_from} as {run.name}.{_list(other.identity(), identity)}")
        return other.checkpoints()[-1]
    print(f"Starting {run.name}.")
    others = [RunFolder(path) for path in sorted(run.path.parent.iterdir())]
    apart = {o: len(differences(o.identity(), identity)) for o in others if o.checkpoints()}
    # The likeliest to be wanted: the nearest unfinished run, and the nearest finished one.
    for finished in (False, True):
        if alike := [other for other in apart if other.finished == finished]:
            nearest = min(alike, key=apart.__getitem__)
            print(
                f"Not resuming the {'finished' if finished else 'unfinished'} {nearest.name}, "
                f"which is kept.{_list(nearest.identity(), identity)}\n"
                f"  To continue it on purpose: tobvg preset --set train.resume_from={nearest.name}"
            )
    return None


def _list(theirs: dict[str, Any], ours: dict[str, Any]) -> str:
    found = differences(theirs, ours)
    if len(found) > SHOWN_DIFFERENCES:
        found[SHOWN_DIFFERENCES:] = [f"and {len(found) - SHOWN_DIFFERENCES} more"]
    return " It differs:" + "".join(f"\n  {line}" for line in found) if found else ""
