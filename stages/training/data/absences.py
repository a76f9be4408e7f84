"""Which absences each step of an epoch trains on, besides its expressions.

An absence goes with a position of the epoch's plan. So the plan is the same with and without
them, and a step is still the same for any number of processes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from pipeline.common.data_config import CONTENT_IDS
from pipeline.shards.catalog import Catalog
from pipeline.shards.drawing import filtered
from pipeline.shards.manifest import TRAIN
from stages.scoring.absent_phrases import AbsentPhrases
from stages.scoring.seen import add_pictures
from stages.settings.train import Train
from stages.training.data.plan import EpochPlan, labelled_rows, training_rows

NONE, DERIVED = -1, -2
ABSENCE_DRAWS = 4  # apart from the other kinds of random draw, in batches.py


@dataclass(frozen=True)
class AbsencePlan:
    rows: np.ndarray  # for each position, a row of the catalog's queries, NONE or DERIVED
    phrases: AbsentPhrases | None


def _stored_absences(catalog: Catalog, train: Train, *, implied: bool = False) -> np.ndarray:
    """The rows of the catalog's queries that are absences, on a seeded share of their pictures."""
    pictures = catalog.samples["image_id"][catalog.absences["sample"]]
    shuffled = np.random.default_rng(train.seed).permutation(np.unique(pictures))
    chosen = np.isin(pictures, shuffled[: round(train.label_fraction * len(shuffled))])
    rows = np.flatnonzero(chosen & (catalog.absences["generated"] == implied))
    return filtered(catalog, len(catalog.expressions) + rows, train.filter)


def prepare_absences(
    catalog: Catalog, train: Train, record: dict[str, Any]
) -> AbsentPhrases | None:
    """Study view 0's phrases, and add the stored absences' pictures to the training record."""
    rows = _stored_absences(catalog, train)
    implied = _stored_absences(catalog, train, implied=True) if train.absences else rows[:0]
    used = catalog.queries["sample"][np.concatenate([rows, implied])]
    listed = catalog.expressions["sample"][training_rows(catalog, train)]
    record["pictures"] = add_pictures(record["pictures"], catalog, np.setdiff1d(used, listed))
    if not train.absences:
        return None
    # The labels that `label_fraction` hides must not help.
    labelled = labelled_rows(catalog, train.label_fraction, train.seed)
    # In a mix, the set whose labels say least about what is missing decides.
    sources = (each.source for each in catalog.sets if TRAIN in each.splits)
    source = max(sources, key=lambda each: ("classes" in each, each["id_space"] == CONTENT_IDS))
    return AbsentPhrases(_labels(catalog, labelled), source)


def _labels(catalog: Catalog, rows: np.ndarray) -> Iterator[dict[str, Any]]:
    """Each sample's expressions among these rows, as far as the index tells them."""
    queries = catalog.expressions[rows]
    texts, categories = (catalog.label(name, queries).to_pylist() for name in ("text", "category"))
    listed = zip(queries["sample"], categories, queries["box"], texts, strict=True)
    for sample, own in groupby(listed, key=itemgetter(0)):
        refs = [
            {"category": category, "bbox_xyxy": box.tolist(), "sentences": [{"text": text}]}
            for _, category, box, text in own
        ]
        yield {"image_id": int(catalog.samples["image_id"][sample]), "refs": refs}


def plan_absences(
    catalog: Catalog, plan: EpochPlan, train: Train, epoch: int, phrases: AbsentPhrases | None
) -> AbsencePlan:
    """The labelled ones, up to one a position; implied and derived ones fill `train.absences`."""
    rng, positions = np.random.default_rng([train.seed, epoch, ABSENCE_DRAWS]), len(plan.rows)
    labelled = rng.permutation(_stored_absences(catalog, train))[:positions]
    rows = np.full(positions, NONE)
    wanted = round(positions * train.absences / (1 - train.absences))
    implied = rng.permutation(_stored_absences(catalog, train, implied=True))[: wanted // 2]
    rows[:wanted], rows[: len(implied)], rows[: len(labelled)] = DERIVED, implied, labelled
    rows = rng.permutation(rows)
    _move_into_their_windows(rows, catalog, plan, rng)
    return AbsencePlan(rows, phrases)


def _move_into_their_windows(
    rows: np.ndarray, catalog: Catalog, plan: EpochPlan, rng: np.random.Generator
) -> None:
    """A stored absence can be read only while its shard is at hand."""
    windows = plan.windows[catalog.samples_of(plan.rows, "shard")]
    places = np.flatnonzero(rows >= 0)
    homes = plan.windows[catalog.samples_of(rows[places], "shard")]
    places, homes = (each[homes != windows[places]] for each in (places, homes))
    strays, rows[places] = rows[places], NONE
    for home in np.unique(homes):
        free = rng.permutation(np.flatnonzero((windows == home) & (rows < 0)))
        free = free[np.argsort(rows[free] == DERIVED, kind="stable")]
        own = strays[homes == home][: len(free)]
        rows[free[: len(own)]] = own
