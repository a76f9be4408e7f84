"""Puts a run's objects together, runs the loop on them, and exports the result."""

import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from typing import Any

from accelerate import Accelerator

from model.host import Host
from model.prediction.grounder import Grounder
from model.preprocessing import truncation_note
from pipeline.common.progress import progress
from pipeline.shards.mix import Mix
from stages.common import paths
from stages.runtime.frozen_cache import CACHED, FrozenCache, why_not_cached
from stages.runtime.processes import count_workers
from stages.settings.full import Settings
from stages.training.checkpoints.identity import training_settings
from stages.training.checkpoints.runs import RunFolder
from stages.training.checkpoints.saver import Saver
from stages.training.data.absences import prepare_absences
from stages.training.data.describing import describe_draws
from stages.training.data.training_set import TrainingSet
from stages.training.exporting import export_model
from stages.training.logging.curves import Curves
from stages.training.logging.log import Log
from stages.training.logging.trackers import Trackers
from stages.training.loop import train
from stages.training.preflight.gpu_memory import fit_to_device
from stages.training.schedule import Position
from stages.training.setup import starting_model
from stages.training.stepper import Stepper
from stages.training.stopping import Stopped, StopSignal
from stages.training.validation.selection import selection_splits
from stages.training.validation.validator import Validator


def run_training(
    settings: Settings,
    mix: Mix,
    accelerator: Accelerator,
    precision: str,
    run: RunFolder,
    checkpoint: Path | None,
) -> None:
    say, select_on = accelerator.print, selection_splits(mix.manifest, settings.train)
    data = TrainingSet(settings, mix, accelerator)
    host, tokenizer, record = starting_model(settings, mix, data.catalog(0), checkpoint)
    model = Grounder(host.to(accelerator.device), tokenizer, precision, record)
    phrases = (
        prepare_absences(data.catalog(0), settings.train, record) if host.learns_matches else None
    )
    cache = _frozen_cache(host.train(), settings, precision, accelerator)
    record[CACHED] = cache is not None
    data.prepare(model, cache is None, phrases)
    stepper = Stepper(host, settings, accelerator, cache)
    saver = Saver(run, checkpoint, model, stepper, select_on)
    accelerator.wait_for_everyone()  # all have read the checkpoint before it can be pruned
    workers = count_workers(settings.run.workers, accelerator.device)
    validate = Validator(model, cache, mix, select_on, phrases, accelerator, workers)
    position, schedule = saver.position, saver.schedule

    for note in _notes(model, data, settings, schedule.epochs):
        say(note)
    has_steps = schedule.step_at(position) < schedule.steps
    if has_steps and (way := fit_to_device(stepper, model.preprocessor, record["expressions"])):
        say(f"To fit the GPU, steps use {way}. The loss is the same.")

    with ExitStack() as stack:
        stop, curves = stack.enter_context(StopSignal(accelerator.num_processes == 1)), None
        if accelerator.is_main_process:
            names, history = settings.run.trackers, position.curves
            trackers = Trackers(names, run, training_settings(settings), history)
            curves = Curves(history, trackers)
            stack.callback(curves.close)
        if cache and has_steps:
            _fill_cache(cache, data, position, stop)
        try:
            train(
                data,
                stepper,
                validate,
                saver,
                Log(curves, schedule, schedule.step_at(position)),
                stop,
            )
        except Stopped:
            saver.save()
            accelerator.wait_for_everyone()
            say(f"Stopped after step {schedule.step_at(position)}, saved; run again to resume.")
            sys.exit(128 + signal.SIGTERM)
        if accelerator.is_main_process:
            export_model(saver.kept_model(), data.catalog(0), cache, accelerator.device, precision)
            run.finish()
            kept = f"epoch {position.best_epoch}, the best" if saver.best else "the last epoch"
            print(f"Saved {kept}, in {paths.MODEL}.")


def _notes(model: Grounder, data: TrainingSet, settings: Settings, epochs: int) -> Iterator[str]:
    yield from describe_draws(data.mix, data.catalog(0), settings.train)
    if generated := model.training["generated"]:
        yield f"{generated:,} of the training expressions were written from the boxes."
    if not data.catalog(0).absences["generated"].all() and not model.host.learns_matches:
        yield "Note: this host gives one box, so it does not train on absences."
    if cut := model.training["truncated"]:
        yield f"Note: {truncation_note(cut, 'training', model.host.config)}"
    yield from (f"Note: {departure}" for departure in model.training["departures"])
    if epochs < settings.train.epochs:
        yield (
            f"Training for {epochs} epoch(s) and not {settings.train.epochs}, to stay near "
            f"train.max_steps: {settings.train.max_steps}. Set that to null to run them all."
        )


def _frozen_cache(
    host: Host, settings: Settings, precision: str, accelerator: Accelerator
) -> FrozenCache | None:
    if not settings.train.cache_frozen:
        return None
    if reason := why_not_cached(host, settings):
        accelerator.print(f"Note: train.cache_frozen has no effect, because {reason}.")
        return None
    return FrozenCache(host, paths.real_workspace() / paths.FEATURES, precision)


def _fill_cache(
    cache: FrozenCache, data: TrainingSet, position: Position, stop: StopSignal
) -> None:
    """Encode this epoch's pictures first, so that the time left is estimated without that."""
    reader = data.reader(position.epoch, position.step)
    steps: Iterable[Any] = data.checked(reader(0, 1), reader)
    if data.accelerator.is_main_process:
        total = reader.plan.steps - position.step
        steps = progress(steps, total=total, label="encode", unit="batches")
    for passes in takewhile(lambda _: not stop.requested, steps):
        for each in passes:
            cache.fill(each.batch.pictures)
