"""The training split, as each epoch's batches for one process."""

from collections.abc import Generator, Iterator
from functools import lru_cache, partial

import numpy as np
from accelerate import Accelerator

from model.prediction.grounder import Grounder
from pipeline.shards.manifest import TRAIN
from pipeline.shards.mix import Mix
from stages.common.errors import UsageError
from stages.runtime.loader import load
from stages.runtime.processes import count_workers
from stages.scoring.absent_phrases import AbsentPhrases
from stages.settings.full import Settings
from stages.training.data.absences import plan_absences
from stages.training.data.batches import EpochReader, Pass
from stages.training.data.plan import plan_epoch
from stages.training.data.prefetching import Item, with_checked_shards


class TrainingSet:
    """`prepare` must follow, once the model has been built from the phrases."""

    def __init__(self, settings: Settings, mix: Mix, accelerator: Accelerator) -> None:
        self.settings, self.mix, self.accelerator = settings, mix, accelerator
        # What was written from all the boxes would give away those that label_fraction hides.
        generated = settings.train.label_fraction == 1
        self.catalog = lru_cache(1)(partial(mix.catalog, TRAIN, generated=generated))  # by view

    def prepare(self, model: Grounder, decode: bool, phrases: AbsentPhrases | None) -> None:
        self.preprocessor, self.decode = model.preprocessor, decode
        self.with_absences, self.absent_phrases = model.host.learns_matches, phrases
        self.classes = model.queries if model.host.class_names else None

    def batches(self, epoch: int, first_step: int) -> Generator[list[Pass], None, None]:
        device = self.accelerator.device
        workers = count_workers(self.settings.run.workers, device)
        reader = self.reader(epoch, first_step)
        return self.checked(load(reader, workers, device), reader)

    def checked(self, batches: Iterator[Item], reader: EpochReader) -> Generator[Item, None, None]:
        """All of a reader's batches, each only once its shards have arrived and been checked."""
        plan, absences = reader.plan, reader.absences
        rows, steps = plan.rows, np.arange(len(plan.rows)) // plan.batch_size - reader.first_step
        if absences:
            rows, steps = np.concatenate([rows, absences.rows]), np.tile(steps, 2)
        is_read = (rows >= 0) & (steps >= 0)
        window = self.settings.train.shuffle_window or 0
        return with_checked_shards(batches, reader.catalog, rows[is_read], steps[is_read], window)

    def reader(self, epoch: int, first_step: int) -> EpochReader:
        train = self.settings.train
        view = self.mix.view_in(TRAIN, epoch) if train.views == "stored" else 0
        catalog = self.catalog(view)
        plan, absences = plan_epoch(catalog, self.settings, epoch, self.preprocessor.patch), None
        if self.with_absences:
            absences = plan_absences(catalog, plan, train, epoch, self.absent_phrases)
        return EpochReader(
            catalog,
            plan,
            self.settings,
            self.mix.manifest["recipe"],
            self.preprocessor,
            epoch,
            first_step,
            self.accelerator.process_index,
            self.accelerator.num_processes,
            self.decode,
            absences,
            self.classes,
        )

    def not_finite(self, epoch: int, step: int) -> UsageError:
        reader = self.reader(epoch, step)
        rows = reader.plan.rows[reader.plan.positions(step)]
        ids = ", ".join(map(str, np.unique(reader.catalog.samples_of(rows, "image_id"))))
        return UsageError(
            f"the loss or its gradient is not finite in epoch {epoch + 1}, step {step + 1} (image "
            f"ids {ids}). Nothing of that step was saved; try a lower train.lr, or train.clip"
        )
