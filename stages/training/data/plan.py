"""Which expressions each step of an epoch trains on.

The plan follows from the seed and the epoch alone. So every process draws the same one and
takes its own slice, a step is the same for any number of processes, and a run resumes at any
step without rereading the ones before. It shuffles within a window of shards, as MosaicML Streaming
does, so that only a few need be at hand at once.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pipeline.shards.catalog import Catalog
from pipeline.shards.drawing import drawn, filtered
from stages.common.errors import UsageError
from stages.settings.full import Settings
from stages.settings.train import Train

# Pictures are sorted by shape within this many steps: enough to leave little padding.
SORTED_STEPS = 32
SHARD_DRAWS = 5  # apart from the other kinds of random draw, in batches.py
SCALES = 7  # sizes from train.min_scale to 1, as in TransVG's recipe


@dataclass(frozen=True)
class EpochPlan:
    rows: np.ndarray  # of the catalog's expressions, in order of use
    groups: np.ndarray  # for each, an id that the expressions of one decoded picture share
    batch_size: int
    windows: np.ndarray  # for each of the catalog's shards

    @property
    def steps(self) -> int:
        return math.ceil(len(self.rows) / self.batch_size)

    def positions(self, step: int) -> range:
        return range(len(self.rows))[step * self.batch_size : (step + 1) * self.batch_size]


def divide(positions: range, parts: int) -> list[range]:
    """Runs that differ in length by at most one, the longer ones first."""
    size, longer = divmod(len(positions), parts)
    edges = (part * size + min(part, longer) for part in range(parts + 1))
    return [positions[start:stop] for start, stop in pairwise(edges)]


def labelled_rows(catalog: Catalog, fraction: float, seed: int) -> np.ndarray:
    """The expressions of a seeded share of the objects. A larger share contains a smaller one."""
    objects = catalog.expressions["object"]
    shuffled = np.random.default_rng(seed).permutation(np.unique(objects))
    return np.flatnonzero(np.isin(objects, shuffled[: max(1, round(fraction * len(shuffled)))]))


def training_rows(catalog: Catalog, train: Train) -> np.ndarray:
    """The expressions that a run may draw."""
    rows = filtered(catalog, labelled_rows(catalog, train.label_fraction, train.seed), train.filter)
    if not len(rows):
        raise UsageError("no training expression passes train.filter, or all are held out")
    return rows


def plan_epoch(catalog: Catalog, settings: Settings, epoch: int, patch: int) -> EpochPlan:
    train = settings.train
    rng, shard_rng = (np.random.default_rng([train.seed, epoch, *n]) for n in ([], [SHARD_DRAWS]))
    rows = drawn(catalog, training_rows(catalog, train), train.small_boxes, shard_rng)
    # A row that is drawn again counts as another sample's, so that it goes into another step.
    repeats = np.arange(len(rows)) - np.searchsorted(rows, rows)
    owners = catalog.expressions["sample"][rows] + repeats * len(catalog.samples)
    # Cut each sample's expressions into groups of expressions_per_image, then shuffle the groups.
    order = rng.permutation(len(rows))
    order = order[np.argsort(owners[order], kind="stable")]
    rows, owners = rows[order], owners[order]
    place_in_sample = np.arange(len(rows)) - np.searchsorted(owners, owners)
    groups = np.cumsum(place_in_sample % train.expressions_per_image == 0) - 1
    groups = rng.permutation(groups[-1] + 1)[groups]
    windows = _draw_windows(catalog, train.shuffle_window, shard_rng)
    window_of = windows[catalog.samples_of(rows, "shard")]
    order = _window_by_window(groups, window_of, catalog.samples_of(rows, "set"))

    if settings.model.padding == "drop":
        sides = np.sort([catalog.samples_of(rows[order], side) for side in ("width", "height")], 0)
        short_side = np.round(sides[0] / sides[1] * settings.model.image_size / patch)
        order = order[_by_shape(short_side, window_of[order], train.batch_size, rng)]
    return EpochPlan(rows[order], groups[order], train.batch_size, windows)


def _draw_windows(catalog: Catalog, size: int | None, rng: np.random.Generator) -> np.ndarray:
    """Each shard's window. A set's shards are shuffled, and cut into even runs of up to `size`."""
    numbers, first_samples = np.unique(catalog.samples["shard"], return_index=True)
    owners, windows = catalog.samples["set"][first_samples], np.full(numbers[-1] + 1, -1)
    for owner in np.unique(owners):
        own = rng.permutation(numbers[owners == owner])
        for shards in np.array_split(own, math.ceil(len(own) / (size or len(own)))):
            windows[shards] = windows.max() + 1
    return windows


def _window_by_window(groups: np.ndarray, windows: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """The order in which each set goes through its windows, at a pace that lasts the epoch."""
    order = np.lexsort((groups, windows))  # and so by set
    groups, sets = groups[order], sets[order]
    starts_group = np.diff(groups, prepend=-1) != 0
    group_starts = np.flatnonzero(starts_group)[np.cumsum(starts_group) - 1]
    due = (group_starts - np.searchsorted(sets, sets) + 0.5) / np.bincount(sets)[sets]
    return order[np.argsort(due, kind="stable")]


def _by_shape(
    short_sides: np.ndarray, windows: np.ndarray, batch_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Put pictures with like numbers of tokens into one step, then shuffle the steps.

    Both stay within a phase, which ends where a window begins.
    """
    order = np.arange(len(windows))
    steps = len(order) // batch_size  # the short last step stays random
    begins = np.unique(windows, return_index=True)[1] // batch_size
    phases = np.searchsorted(np.unique(begins), np.arange(steps), "right")
    runs = (np.arange(steps) - np.searchsorted(phases, phases)) // SORTED_STEPS
    keys = (short_sides[: steps * batch_size], runs.repeat(batch_size), phases.repeat(batch_size))
    shuffled = rng.permutation(steps)
    shuffled = shuffled[np.argsort(phases[shuffled], kind="stable")]
    order[: steps * batch_size] = np.lexsort(keys).reshape(-1, batch_size)[shuffled].ravel()
    return order


def draw_scale(min_scale: float, rng: np.random.Generator) -> float:
    return float(rng.choice(np.linspace(min_scale, 1, SCALES)))
