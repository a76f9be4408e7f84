"""Writes and reads one checkpoint: a folder with model/, best/ and state.pt."""

import pickle
import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from model.errors import ModelError
from pipeline.common.atomic import flush_to_disk, link_or_copy
from stages.common.errors import UsageError
from stages.training.checkpoints.runs import RunFolder
from stages.training.schedule import Position

FORMAT = 1
MODEL, BEST, STATE = "model", "best", "state.pt"


def write_checkpoint(
    run: RunFolder,
    position: Position,
    state: dict[str, Any],
    save_model: Callable[[Path], None],
    best: Path | None,
    is_best: bool,
) -> Path:
    """Write a checkpoint whole or not at all, and only then prune the run's older ones.

    Its best weights are these ones if `is_best`, else those in the saved model `best`.
    """
    older = run.checkpoints()
    number = int(older[-1].name.removeprefix("checkpoint-")) + 1 if older else 1
    target, partial = run.path / f"checkpoint-{number:06d}", run.path / "partial"
    shutil.rmtree(partial, ignore_errors=True)
    try:
        save_model(partial / MODEL)
        if source := partial / MODEL if is_best else best:
            shutil.copytree(source, partial / BEST, copy_function=link_or_copy)
        with (partial / STATE).open("wb") as file:
            torch.save({"format": FORMAT, "position": asdict(position), **state}, file)
        for path in (*partial.rglob("*"), partial):
            flush_to_disk(path)
        partial.rename(target)
        flush_to_disk(run.path)
    except (OSError, RuntimeError, ModelError) as error:  # torch.save raises RuntimeError
        shutil.rmtree(partial, ignore_errors=True)
        kept = f"{older[-1]} is kept" if older else "there is no earlier one"
        raise UsageError(
            f"cannot write a checkpoint ({error}); is the disk full? Free some space and run "
            f"again: {kept}"
        ) from None
    for path in older:
        shutil.rmtree(path)
    return target


def read_checkpoint(folder: Path, mmap: bool = False) -> tuple[Position, dict[str, Any]]:
    """With `mmap`, the tensors are not read until they are used."""
    try:
        state = torch.load(folder / STATE, map_location="cpu", weights_only=True, mmap=mmap)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
        raise UsageError(f"{folder / STATE} is damaged; delete {folder} to start afresh") from None
    if state["format"] != FORMAT:
        raise UsageError(f"{folder} has format {state['format']}; upgrade tobvg to read it")
    return Position(**state["position"]), state
