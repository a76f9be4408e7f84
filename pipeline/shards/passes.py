"""The order of one pass of `open_shards`, and the samples at any run of its positions."""

import hashlib
import io
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..common.errors import DataError
from ..common.masks import MASK_KEYS, masks_of
from .files import ListedFile
from .filters import Filter
from .generated import GENERATED, with_generated
from .manifest import COUNTS, TRAIN, has_masks
from .mix import Mix
from .sets import ShardSet
from .stream import Sample, overlaps, read_samples
from .targets import Record, all_targets

NESTED = ("refs", "absent", "sentences", "boxes_xyxy", GENERATED, *MASK_KEYS)
# A picture's expressions are shuffled among those of the pictures around it, which together have
# so many pixels (about 100 COCO photos). It is decoded once, and held until its last expression.
SHUFFLED_PIXELS = 30_000_000


class _Draw(NamedTuple):
    """What a pass takes from one shard."""

    shard: ListedFile
    size: int
    rows: np.ndarray | None = None  # of a catalog's queries, with `sample` counted in the shard


@dataclass(frozen=True)
class Passes:
    mix: Mix = field(repr=False)
    split: str
    view: int | None
    shuffle: bool
    seed: int
    all_boxes: bool
    generated: bool
    wanted: Filter
    small_boxes: float

    def digest(self) -> str:
        """Of all that the order follows from, besides the epoch."""
        return hashlib.sha256(f"{self.mix.sha256}{self}".encode()).hexdigest()[:16]

    def count(self, epoch: int) -> int:
        """It is the same in every epoch."""
        count = sum(draw.size for draws in self._draws(epoch).values() for draw in draws)
        if not count:
            raise DataError(f"No expression of {self.split!r} passes the filter.")
        return count

    def read(self, epoch: int, positions: range) -> Iterator[dict[str, Any]]:
        """The sets take turns, each as often as its share, and each goes shard by shard."""
        draws = self._draws(epoch)
        sizes = [sum(draw.size for draw in own) for own in draws.values()]
        due = np.concatenate([(np.arange(size) + 0.5) / max(size, 1) for size in sizes])
        turns = np.repeat(range(len(sizes)), sizes)[np.argsort(due, kind="stable")]
        starts, stops = (
            np.bincount(turns[:end], minlength=len(sizes))
            for end in (positions.start, positions.stop)
        )
        streams = [
            self._read_set(each, own, range(start, stop), epoch)
            for (each, own), start, stop in zip(draws.items(), starts, stops, strict=True)
        ]
        for turn in turns[positions.start : positions.stop]:
            yield next(streams[turn])

    def _draws(self, epoch: int) -> dict[ShardSet, list[_Draw]]:
        view = self.mix.view_in(self.split, epoch) if self.view is None else self.view
        sets = self.mix.sets_with(self.split)
        is_mixed = self.split == TRAIN and [each.weight for each in self.mix.sets] != [1]
        if is_mixed or self.wanted.acts or self.small_boxes:
            draws = self._draws_by_index(view, epoch)
        else:  # The manifest's counts are enough.
            kinds = [("expressions", "absences"), *([COUNTS] if self.generated else [])]
            units = [unit for each in kinds for unit in each[: 1 + self.all_boxes]]
            shards = sets[0].shards(self.split, view)
            draws = {sets[0]: [_Draw(s, sum(s.entry.get(u, 0) for u in units)) for s in shards]}
        for own in draws.values() if self.shuffle else ():
            random.Random(f"{self.seed}/{epoch}").shuffle(own)
        return draws

    def _draws_by_index(self, view: int, epoch: int) -> dict[ShardSet, list[_Draw]]:
        from .drawing import drawn, filtered  # pyarrow is slow to import

        catalog = self.mix.catalog(self.split, view, self.generated)
        if self.split != TRAIN:
            catalog = replace(catalog, sets=[replace(each, weight=1) for each in catalog.sets])
        rows = np.arange(len(catalog.queries if self.all_boxes else catalog.expressions))
        rng = np.random.default_rng(random.Random(f"{self.seed}/{epoch}/draw").getrandbits(64))
        rows = drawn(catalog, filtered(catalog, rows, self.wanted), self.small_boxes, rng)
        queries = catalog.queries[rows][["sample", "label", "ref", "sentence"]]
        queries = queries[np.argsort(queries["label"], kind="stable")]  # the stored order
        firsts = np.searchsorted(catalog.samples["shard"], range(len(catalog.shards)))
        parts = np.split(queries, np.searchsorted(queries["sample"], firsts[1:]))
        draws: dict[ShardSet, list[_Draw]] = {}
        for shard, first, own in zip(catalog.shards, firsts, parts, strict=True):
            own["sample"] -= first
            owner = self.mix.sets[catalog.samples["set"][first]]
            draws.setdefault(owner, []).append(_Draw(shard, len(own), own))
        return draws

    def _read_set(
        self, owner: ShardSet, draws: list[_Draw], positions: range, epoch: int
    ) -> Iterator[dict[str, Any]]:
        """The next shard is fetched while this one is used."""
        parts = [(draws[n], part) for n, part in overlaps((d.size for d in draws), positions)]
        pool = ThreadPoolExecutor(1)
        fetches = (pool.submit(read_samples, draw.shard, owner.renaming) for draw, _ in parts)
        try:
            coming = next(fetches, None)
            for draw, part in parts:
                assert coming, "each part has its fetch"
                samples, coming = coming.result(), next(fetches, None)
                yield from self._read_shard(samples, draw, part, epoch)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _read_shard(
        self, samples: list[Sample], draw: _Draw, part: slice, epoch: int
    ) -> Iterator[dict[str, Any]]:
        records = [with_generated(each) if self.generated else each for _, each in samples]
        asked = list(self._asked(records, draw.rows))
        if self.shuffle:
            rng = random.Random(f"{self.seed}/{epoch}/{draw.shard.entry['path']}")
            order = rng.sample(range(len(records)), len(records))
            pixels = np.cumsum([records[n]["width"] * records[n]["height"] for n in order])
            places = dict(zip(order, pixels.tolist(), strict=True))
            asked.sort(key=lambda each: places[each[0]] + rng.random() * SHUFFLED_PIXELS)
        asked = asked[part]
        to_come = Counter(number for number, _, _ in asked)
        held: dict[int, Image.Image] = {}
        for number, target, sentence in asked:
            if number not in held:
                held[number] = Image.open(io.BytesIO(samples[number][0]))
                held[number].load()
            to_come[number] -= 1
            # Copies, so that a caller who edits one sample in place does not spoil the next.
            image = held[number].copy() if to_come[number] else held.pop(number)
            text = {"text": sentence["text"], "sentence_id": sentence["id"]}
            yield {"image": image, **text, **self._fields(records[number], target)}

    def _asked(
        self, records: Sequence[Record], rows: np.ndarray | None
    ) -> Iterator[tuple[int, Record, Record]]:
        """Each expression's sample, target and sentence."""
        targets = [all_targets(each) if self.all_boxes else each["refs"] for each in records]
        if rows is None:
            for number, own in enumerate(targets):
                yield from ((number, target, s) for target in own for s in target["sentences"])
            return
        for number, _, ref, sentence in rows.tolist():
            if ref < 0:  # an absence
                ref, sentence = len(records[number]["refs"]) + sentence, 0
            yield number, targets[number][ref], targets[number][ref]["sentences"][sentence]

    def _fields(self, record: Record, target: Record) -> dict[str, Any]:
        fields = {
            key: list(value) if isinstance(value, list) else value
            for key, value in (record | target).items()
            if key not in NESTED
        }
        if self.all_boxes:
            fields["boxes_xyxy"] = [list(box) for box in target["boxes_xyxy"]]
        if self.generated:
            fields.setdefault("kind", "labelled")
        if self._has_masks:
            fields["mask"] = deepcopy(target.get("mask"))
            if self.all_boxes:
                fields["masks"] = deepcopy(masks_of(target))
        return fields

    @cached_property
    def _has_masks(self) -> bool:
        return any(has_masks(each.manifest) for each in self.mix.sets)
