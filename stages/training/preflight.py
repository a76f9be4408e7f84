"""The checks of a run's settings that need no shards, made before DVC deletes the last model."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from model.errors import ModelError
from model.storage import read_training
from model.warm_start import warm_start
from stages.common.errors import UsageError
from stages.common.params import flatten
from stages.common.paths import MODEL
from stages.settings.full import ENCODER_KEYS, WEIGHT_KEYS, Settings
from stages.training import checkpoints
from stages.training.identity import changed_keys, training_settings
from stages.training.runs import resumable_runs, run_to_continue


def has_started(settings: Settings) -> bool:
    """Whether a run with these settings has left a checkpoint or its model.

    That run no longer needs the one that it continued, nor as much room on the disk.
    """
    ours = training_settings(settings)
    records = [run.identity() for run in resumable_runs()]
    with suppress(ModelError):
        records.append(flatten(read_training(MODEL).get("settings", {})))
    return any(
        record.get("train.resume_from") == ours["train.resume_from"]
        and not _changed_settings(record, ours)
        for record in records
    )


def check_resume_from(settings: Settings, resume_from: Path) -> None:
    run = run_to_continue(resume_from)
    checkpoint = run.checkpoints()[-1]
    position, state = checkpoints.read_checkpoint(checkpoint, mmap=True)
    changed = _changed_settings(run.identity(), training_settings(settings))
    if changed and position.epoch >= settings.train.epochs:
        raise checkpoints.no_steps_left(position.epoch)
    try:
        host = warm_start(checkpoint / checkpoints.MODEL, settings.architecture())[0]
    except ModelError as error:
        raise UsageError(f"train.resume_from: {error}") from None
    checkpoints.check_trained_layers(state, host)


def _changed_settings(record: dict[str, Any], ours: dict[str, Any]) -> list[str]:
    """Paths are left out: a saved model does not record them, and a file may have moved."""
    paths = (*WEIGHT_KEYS, *ENCODER_KEYS)
    return [key for key in changed_keys(record, ours) if key in ours and key not in paths]
