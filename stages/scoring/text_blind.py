"""The best single box for a training set: what a model scores without reading or looking."""

import itertools

import numpy as np

from pipeline.shards.catalog import make_catalog
from pipeline.shards.manifest import TRAIN
from pipeline.shards.mix import Mix
from stages.scoring.overlap import box_iou

MAX_TRUTHS = 20_000
CANDIDATES, HILL_CLIMBS = 400, 3  # true boxes that are tried, and the best of them that are refined
STRIDES = (0.08, 0.04, 0.02, 0.01)
MOVES = np.array(list(itertools.product((0, -1, 1), repeat=4)))


def text_blind_box(shards: Mix) -> np.ndarray | None:
    """None for shards that have no training split."""
    if TRAIN not in shards.splits:
        return None
    return best_single_box(make_catalog(shards.sets, TRAIN).expressions["box"])


def best_single_box(truths: np.ndarray) -> np.ndarray:
    """Search for the relative xyxy box that has IoU above 0.5 with the most of `truths`."""
    truths = np.random.default_rng(0).permutation(truths.astype(np.float64))[:MAX_TRUTHS]
    distinct, counts = np.unique(truths, axis=0, return_counts=True)
    distinct = np.asfortranarray(distinct)  # NumPy is then ten times faster on each edge

    def hits(boxes: np.ndarray) -> np.ndarray:
        return np.array([counts @ (box_iou(box, distinct) > 0.5) for box in boxes])

    found = []
    for box in truths[np.argsort(-hits(truths[:CANDIDATES]), kind="stable")[:HILL_CLIMBS]]:
        for stride in STRIDES:
            # The first move stays put, so a tie ends the climb.
            while best := hits(nearby := np.clip(box + stride * MOVES, 0, 1)).argmax():
                box = nearby[best]
        found.append(box)
    return found[hits(np.array(found)).argmax()]
