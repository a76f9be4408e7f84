"""The pictures that a model has trained on, which must not count in its scores."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.common.data_config import BENCHMARK_IDS, CONTENT_IDS
from pipeline.common.fingerprints import Fingerprint, HashIndex
from pipeline.common.recognising import KnownPictures, fingerprint_of
from pipeline.shards.catalog import Catalog
from pipeline.shards.overlap import sample_fingerprints
from pipeline.shards.sets import ID_STEP

# This partition separates objects and not photos; used alone, it keeps that protocol.
GOOGLE_ALONE = ["refcocog-google"]
# For each training set of COCO photos, the datasets whose held-out photos it is known to lack.
HELD_OUT_OF = {
    "refcoco": {"refcoco", "refcoco+"},
    "refcoco+": {"refcoco", "refcoco+"},
    "refcocog": {"refcocog"},
    "refcocog-google": set(),
}
COCO_TRAINING_PHOTO = re.compile(r"COCO_train2014_\d{12}", re.IGNORECASE)


def add_pictures(
    history: list[dict[str, Any]], catalog: Catalog, rows: np.ndarray
) -> list[dict[str, Any]]:
    """A model's history, with an entry for each set among these rows of a catalog's samples."""
    owners = catalog.samples["set"][rows]
    entries = (
        _entry(catalog, rows[owners == n], catalog.sets[n].source) for n in np.unique(owners)
    )
    return [*history, *(entry for entry in entries if entry not in history)]


def _entry(catalog: Catalog, rows: np.ndarray, source: dict[str, Any]) -> dict[str, Any]:
    samples, fingerprints = catalog.samples[rows], set(sample_fingerprints(catalog, rows))
    if source["id_space"] == CONTENT_IDS and catalog.fingerprints.take(rows).null_count:
        fingerprints = _without_shared_hashes(list(fingerprints))
    return {
        "datasets": source["datasets"],
        "id_space": source["id_space"],
        "image_ids": np.unique(samples["image_id"] % ID_STEP).tolist(),
        "picture_hashes": np.unique(samples["picture_hash"]).astype(str).tolist(),
        "fingerprints": sorted(map(str, fingerprints)),
    }


def unlisted_pictures(dataset: str) -> dict[str, Any]:
    """A history's entry for a dataset's training split, where only its name is known."""
    id_space = "coco" if dataset in HELD_OUT_OF else dataset
    empty: dict[str, Any] = {"image_ids": [], "picture_hashes": []}
    return {"datasets": [dataset], "id_space": id_space, "unlisted": True, **empty}


def unlisted_note(history: list[dict[str, Any]], source: dict[str, Any] | None = None) -> str:
    """Why such a model is scored on few of COCO's photos; empty if `source` is not affected."""
    datasets = _unlisted_coco_sets(history)
    if source:
        scored = set(source["datasets"] if source["id_space"] == "coco" else ())
        datasets = _unlisted_coco_sets(_relevant(history, source))
        datasets = [name for name in datasets if scored - HELD_OUT_OF[name]]
    if not (name := " and ".join(datasets)):
        return ""
    return (
        f"The model's {name} training photos are not listed, so other datasets' COCO photos are "
        f"left out of its scores. To list them, import it with --shards of the official {name}."
    )


@dataclass(frozen=True)
class TrainedOn:
    """Says whether a sample's picture is one of these, or a shot of the same scene.

    `jpeg` serves shards of format 1.
    """

    picture_hashes: set[str]
    image_ids: set[int]
    foreign: KnownPictures
    unlisted: list[str]  # datasets of COCO photos that it trained on, known by name alone
    is_coco: bool  # the samples' source

    def __call__(self, sample: dict[str, Any], jpeg: bytes | None = None) -> bool:
        stored_id = sample["image_id"] % ID_STEP  # A mix may have moved it.
        if sample["picture_hash"] in self.picture_hashes or stored_id in self.image_ids:
            return True
        if any(self._may_be_in(dataset, sample) for dataset in self.unlisted):
            return True
        if not self.foreign or not (jpeg or "fingerprint" in sample):
            return False
        fingerprint = fingerprint_of(sample.get("fingerprint"), jpeg or b"")
        return next(self.foreign.rows_of(fingerprint), None) is not None

    def _may_be_in(self, dataset: str, sample: dict[str, Any]) -> bool:
        if self.is_coco:
            return not any(ref["dataset"] in HELD_OUT_OF[dataset] for ref in sample["refs"])
        return bool(COCO_TRAINING_PHOTO.search(sample["file_name"]))


def was_trained_on(history: list[dict[str, Any]], source: dict[str, Any]) -> TrainedOn:
    """A test for the samples of shards from `source`."""
    entries = _relevant(history, source)
    # A benchmark's id names the same photo everywhere, also in a recompressed copy.
    same_ids = [e for e in entries if e["id_space"] == source["id_space"] in BENCHMARK_IDS]
    # Within one benchmark, its own protocol says which pictures are distinct.
    foreign = [e for e in entries if not e["id_space"] == source["id_space"] != CONTENT_IDS]
    fingerprints = [Fingerprint.parse(text) for e in foreign for text in e.get("fingerprints", [])]
    return TrainedOn(
        picture_hashes={value for entry in entries for value in entry["picture_hashes"]},
        image_ids={value for entry in same_ids for value in entry["image_ids"]},
        foreign=KnownPictures(fingerprints),
        unlisted=_unlisted_coco_sets(entries),
        is_coco=source["id_space"] == "coco",
    )


def _relevant(history: list[dict[str, Any]], source: dict[str, Any]) -> list[dict[str, Any]]:
    return [e for e in history if not e["datasets"] == source["datasets"] == GOOGLE_ALONE]


def _unlisted_coco_sets(history: list[dict[str, Any]]) -> list[str]:
    # Only COCO's photos are for training in one benchmark and held out in another.
    entries = (entry for entry in history if entry.get("unlisted") and entry["id_space"] == "coco")
    return [name for entry in entries for name in entry["datasets"]]


def _without_shared_hashes(fingerprints: list[Fingerprint]) -> set[Fingerprint]:
    """No index has compared these pictures, so a hash that several share may be a template's."""
    hashes = HashIndex(fingerprints)
    return {f if len(hashes.matches(f)) == 1 else f.without_hash() for f in fingerprints}
