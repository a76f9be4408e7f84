"""The pictures that a model has trained on, which must not count in its scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.shards.catalog import Catalog

# This partition separates objects and not photos; used alone, it keeps that protocol.
GOOGLE_ALONE = ["refcocog-google"]


def add_pictures(
    history: list[dict[str, Any]], source: dict[str, Any], catalog: Catalog, rows: np.ndarray
) -> list[dict[str, Any]]:
    """A model's history, with an entry for these rows of a catalog's samples."""
    samples = catalog.samples[rows]
    entry = {
        "datasets": source["datasets"],
        "id_space": source["id_space"],
        "image_ids": np.unique(samples["image_id"]).tolist(),
        "picture_hashes": np.unique(samples["picture_hash"]).astype(str).tolist(),
    }
    return history if entry in history else [*history, entry]


def was_trained_on(
    history: list[dict[str, Any]], source: dict[str, Any]
) -> Callable[[dict[str, Any]], bool]:
    """A test for the samples of shards from `source`."""
    entries = [e for e in history if not e["datasets"] == source["datasets"] == GOOGLE_ALONE]
    hashes = {value for entry in entries for value in entry["picture_hashes"]}
    # A COCO id names the same photo everywhere, also in a recompressed copy.
    coco = [e for e in entries if e["id_space"] == source["id_space"] == "coco"]
    ids = {value for entry in coco for value in entry["image_ids"]}
    return lambda sample: sample["picture_hash"] in hashes or sample["image_id"] in ids
