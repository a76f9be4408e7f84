"""Reads, augments and pre-processes one process's share of each step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from model.inputs import Batch, Picture
from model.preprocessing import Preprocessor
from pipeline.shards.catalog import Catalog
from pipeline.shards.decoding import decode_sample
from stages.settings.full import Settings
from stages.training.plan import EpochPlan, divide, draw_scale
from stages.training.undecoded import UndecodedBatch, UndecodedPicture, decoded

STEP_DRAWS, PICTURE_DRAWS = 1, 2  # keep the two kinds of random draw apart

Record = dict[str, Any]


@dataclass(frozen=True)
class Pass:
    """One forward and backward pass. A step has `train.accumulation` of them."""

    batch: Batch
    target_xyxy: Tensor  # [B, 4], as fractions of the canvas
    box_ratio: Tensor  # [B], as the shards store it
    # Each process's number of expressions. One with none runs another's, at a weight of zero.
    counts: list[int]

    def pin_memory(self) -> "Pass":
        target, ratio = self.target_xyxy.pin_memory(), self.box_ratio.pin_memory()
        return replace(self, batch=self.batch.pin_memory(), target_xyxy=target, box_ratio=ratio)


@dataclass(frozen=True)
class EpochReader:
    catalog: Catalog
    plan: EpochPlan
    settings: Settings
    recipe: dict[str, Any]  # the shards', which online views follow too
    preprocessor: Preprocessor
    epoch: int
    first_step: int
    rank: int
    processes: int
    decode: bool = True  # False leaves that to the frozen cache, which seldom needs the pixels

    def __call__(self, worker: int, workers: int) -> Iterator[list[Pass]]:
        for step in range(self.first_step + worker, self.plan.steps, workers):
            parts = divide(self.plan.positions(step), self.settings.train.accumulation)
            yield [self._read_pass(step, part) for part in parts if part]

    def describe(self, step: int) -> str:
        rows = self.plan.rows[self.plan.positions(step)]
        ids = np.unique(self.catalog.samples["image_id"][self.catalog.expressions["sample"][rows]])
        return f"epoch {self.epoch + 1}, step {step + 1} (image ids {', '.join(map(str, ids))})"

    def _read_pass(self, step: int, positions: range) -> Pass:
        train = self.settings.train
        shares = divide(positions, self.processes)
        # Unpadded, a step's pictures share one scale, or their tokens would need padding.
        scale = draw_scale(train.min_scale, self._rng(STEP_DRAWS, step))
        pictures: list[Picture] = []
        owners, phrases, targets, ratios = [], [], [], []
        mine = shares[self.rank] or positions[:1]
        for group, members in groupby(mine, key=lambda position: self.plan.groups[position]):
            rows = self.plan.rows[list(members)]
            for picture, record in self._read_pictures(rows, group, scale):
                size = np.array([record["width"], record["height"]] * 2)
                for ref in record["refs"]:
                    box = picture.frame.to_canvas(torch.from_numpy(ref["bbox_xyxy"] / size))
                    for sentence in ref["sentences"]:
                        owners.append(len(pictures))
                        phrases.append(sentence["text"])
                        targets.append(box)
                        ratios.append(ref["box_ratio"])
                pictures.append(picture)
        batch = self.preprocessor.batch(pictures, owners, phrases)
        if self.decode:
            # Decoding comes last, as it would evict the bookkeeping above from the CPU's caches.
            batch = replace(batch, pictures=[decoded(picture) for picture in pictures])
        else:
            batch = UndecodedBatch(pictures, owners, batch.token_ids, batch.token_valid)
        return Pass(
            batch, torch.stack(targets).float(), torch.tensor(ratios), [len(s) for s in shares]
        )

    def _read_pictures(
        self, rows: np.ndarray, group: int, step_scale: float
    ) -> Iterator[tuple[Picture, Record]]:
        """The sample that holds these expressions; online, the views that are drawn from it."""
        train, padded = self.settings.train, self.settings.model.padding == "keep"
        jpeg, record = self._read_sample(rows)
        if train.views == "stored":
            rng = self._rng(PICTURE_DRAWS, group) if padded else None  # Seeding one is slow.
            scale = draw_scale(train.min_scale, rng) if rng else step_scale
            frame = self.preprocessor.frame(record["width"], record["height"], scale, rng)
            yield UndecodedPicture.of(jpeg, frame), record
            return
        from pipeline.augment.views import Recipe, augment_sample  # slow to import

        rng = self._rng(PICTURE_DRAWS, group)
        recipe = Recipe(**{key: self.recipe[key] for key in ("crop", "flip", "jitter", "blur")})
        for image, view in augment_sample(decode_sample(jpeg), record, recipe, rng):
            scale = draw_scale(train.min_scale, rng) if padded else step_scale
            yield self.preprocessor.picture(image, scale, rng), view

    def _read_sample(self, rows: np.ndarray) -> tuple[bytes, Record]:
        """One sample, with only the sentences in `rows`."""
        expressions = self.catalog.expressions[rows]
        jpeg, record = self.catalog.load(expressions["sample"][0])
        refs = []
        for number in sorted(set(expressions["ref"].tolist())):
            ref = record["refs"][number]
            chosen = expressions["sentence"][expressions["ref"] == number]
            refs.append({**ref, "sentences": [ref["sentences"][n] for n in chosen]})
        return jpeg, {**record, "refs": refs}

    def _rng(self, purpose: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.train.seed, self.epoch, purpose, number])
