"""Reads, augments and pre-processes one process's share of each step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from model.frames import Frame
from model.host import TrueObjects
from model.inputs import Batch, Picture
from model.objective import TrueBoxes
from model.ops.tensors import pad_rows
from model.prediction.queries import QueryReader
from model.preprocessing import Preprocessor, resized
from pipeline.shards.catalog import Catalog
from pipeline.shards.decoding import decode_sample
from pipeline.shards.targets import true_boxes
from stages.runtime.undecoded import UndecodedPicture, decoded
from stages.settings.full import Settings
from stages.training.data.absences import DERIVED, NONE, AbsencePlan
from stages.training.data.plan import EpochPlan, divide, draw_scale
from stages.training.data.step_size import StepSize
from stages.training.data.true_objects import true_objects

STEP_DRAWS, PICTURE_DRAWS, PHRASE_DRAWS = 1, 2, 3  # keep the kinds of random draw apart

Record = dict[str, Any]


@dataclass(frozen=True)
class Pass:
    """One forward and backward pass. A step has `train.accumulation` of them."""

    batch: Batch
    target_xyxy: Tensor  # [B, 4], as fractions of the canvas
    box_ratio: Tensor  # [B], as the shards store it
    # Each process's number of expressions. One with none runs another's, at a weight of zero.
    counts: list[int]
    # For a host that learns matches. The batch's rows after the B expressions are then absences.
    true_boxes: TrueBoxes | None = None
    objects: Sequence[TrueObjects] = ()  # each picture's, for a host that detects classes

    def pin_memory(self) -> "Pass":
        target, ratio = self.target_xyxy.pin_memory(), self.box_ratio.pin_memory()
        truth = self.true_boxes and TrueBoxes(*(each.pin_memory() for each in self.true_boxes))
        return Pass(
            self.batch.map(Tensor.pin_memory), target, ratio, self.counts, truth, self.objects
        )


class _Read(NamedTuple):
    picture: Picture
    asked: Record  # with this step's phrases alone
    labels: Record  # with all that may be learned from


class _Row(NamedTuple):
    owner: int
    text: str
    boxes: Tensor = torch.zeros(0, 4)  # on the canvas: the enclosing one, and then each of its own
    box_ratio: float = 0.0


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
    absences: AbsencePlan | None = None  # None for a host that gives one box
    classes: QueryReader | None = None  # for a host that detects them

    def __call__(self, worker: int, workers: int) -> Iterator[list[Pass]]:
        for step in range(self.first_step + worker, self.plan.steps, workers):
            parts = divide(self.plan.positions(step), self.settings.train.accumulation)
            size = self.size_of(step)
            yield [self._read_pass(part, size) for part in parts if part]

    def size_of(self, step: int) -> StepSize:
        min_scale = self.settings.train.min_scale
        scale = draw_scale(min_scale, self._rng(STEP_DRAWS, step))
        if min_scale == 1 or self.settings.model.padding != "drop":
            return StepSize(scale)
        rows = self.plan.rows[self.plan.positions(step)]
        widths, heights = (self.catalog.samples_of(rows, side) for side in ("width", "height"))
        return StepSize.between(self.preprocessor, widths, heights, scale)

    def _read_pass(self, positions: range, size: StepSize) -> Pass:
        shares = divide(positions, self.processes)
        read: list[_Read] = []
        boxed: list[_Row] = []
        absent: list[_Row] = []
        mine = shares[self.rank] or positions[:1]
        for group, members in groupby(mine, key=lambda position: self.plan.groups[position]):
            places, first = list(members), len(read)
            for each in self._read_pictures(self.plan.rows[places], group, size):
                boxed += _boxed_rows(len(read), each.picture, each.asked)
                read.append(each)
            for position in places:
                absent += self._absence(position, each.asked["image_id"], first, read, size)
        rows, pictures = boxed + absent, [each.picture for each in read]
        owners, phrases = [row.owner for row in rows], [row.text for row in rows]
        batch = self.preprocessor.batch(pictures, owners, phrases)
        if self.decode:
            # Decoding comes last, as it would evict the bookkeeping above from the CPU's caches.
            batch = self.preprocessor.cut(replace(batch, pictures=list(map(decoded, pictures))))
        truth = None
        if self.absences:
            own = [row.boxes[1:] for row in rows]
            valid = pad_rows([torch.ones(len(boxes), dtype=torch.bool) for boxes in own])
            truth = TrueBoxes(pad_rows(own), valid)
        targets = torch.stack([row.boxes[0] for row in boxed])
        ratios = torch.tensor([row.box_ratio for row in boxed])
        objects = [
            true_objects(r.labels, r.picture.frame, self.classes) for r in read if self.classes
        ]
        return Pass(batch, targets, ratios, [len(share) for share in shares], truth, objects)

    def _absence(
        self, position: int, image_id: int, owner: int, read: list[_Read], size: StepSize
    ) -> list[_Row]:
        """A derived one is asked of this position's picture; a labelled one adds its own."""
        if not self.absences or (row := self.absences.rows[position]) == NONE:
            return []
        if row == DERIVED:
            assert self.absences.phrases, "the plan derives none without them"
            text = self.absences.phrases.for_training(image_id, self._rng(PHRASE_DRAWS, position))
            return [_Row(owner, text)] if text else []
        own_group = len(self.plan.rows) + position
        read += self._read_pictures(np.array([row]), own_group, size)
        return [_Row(len(read) - 1, read[-1].asked["absent"][0]["text"])]

    def _read_pictures(self, rows: np.ndarray, group: int, size: StepSize) -> Iterator[_Read]:
        """The sample that holds these queries; online, the views that are drawn from it."""
        train, padded = self.settings.train, self.settings.model.padding == "keep"
        jpeg, record = self.catalog.load_queries(rows)
        if train.views == "stored":
            rng = self._rng(PICTURE_DRAWS, group) if padded else None  # Seeding one is slow.
            frame = self._frame(record["width"], record["height"], size, rng)
            labels = record
            if self.classes and not train.hides_labels:  # hidden labels must not help
                labels = self.catalog.load(self.catalog.queries["sample"][rows[0]])[1]
            yield _Read(UndecodedPicture.of(jpeg, frame), record, labels)
            return
        from pipeline.augment.views import Recipe, augment_sample  # slow to import

        rng = self._rng(PICTURE_DRAWS, group)
        recipe = Recipe(**{key: self.recipe[key] for key in ("crop", "flip", "jitter", "blur")})
        for image, view in augment_sample(decode_sample(jpeg), record, recipe, rng):
            frame = self._frame(image.shape[1], image.shape[0], size, rng if padded else None)
            yield _Read(resized(image, frame), view, view)

    def _frame(
        self, width: int, height: int, size: StepSize, rng: np.random.Generator | None
    ) -> Frame:
        """With `rng`, the picture has a scale and a place of its own on a padded square."""
        if rng is None:
            return size.frame(self.preprocessor, width, height)
        scale = draw_scale(self.settings.train.min_scale, rng)
        return self.preprocessor.frame(width, height, scale, rng)

    def _rng(self, purpose: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.train.seed, self.epoch, purpose, number])


def _boxed_rows(owner: int, picture: Picture, record: Record) -> Iterator[_Row]:
    size = np.array([record["width"], record["height"]] * 2)
    for ref in record["refs"]:
        relative = np.array([ref["bbox_xyxy"], *true_boxes(ref)]) / size
        boxes = torch.from_numpy(picture.frame.to_canvas(relative).astype(np.float32))
        yield from (_Row(owner, each["text"], boxes, ref["box_ratio"]) for each in ref["sentences"])
