"""The published sizes of the official splits."""

from collections.abc import Sequence
from typing import NamedTuple

from ...index.table import Expression


class Counts(NamedTuple):
    objects: int
    expressions: int
    photos: int

    def __str__(self) -> str:
        return f"{self.objects:,} objects, {self.expressions:,} expressions, {self.photos:,} photos"


OFFICIAL_COUNTS = {
    "refcoco": {
        "train": Counts(42404, 120624, 16994),
        "refcoco-val": Counts(3811, 10834, 1500),
        "refcoco-testA": Counts(1975, 5657, 750),
        "refcoco-testB": Counts(1810, 5095, 750),
    },
    "refcoco+": {
        "train": Counts(42278, 120191, 16992),
        "refcoco+-val": Counts(3805, 10758, 1500),
        "refcoco+-testA": Counts(1975, 5726, 750),
        "refcoco+-testB": Counts(1798, 4889, 750),
    },
    "refcocog": {
        "train": Counts(42226, 80512, 21899),
        "refcocog-val": Counts(2573, 4896, 1300),
        "refcocog-test": Counts(5023, 9602, 2600),
    },
    "refcocog-google": {
        "train": Counts(44822, 85474, 24698),
        "refcocog-google-val": Counts(5000, 9536, 4650),
    },
}


def count_photos(datasets: Sequence[str]) -> tuple[int, int]:
    """Roughly how many photos are trained on and held out. The datasets share most of theirs."""
    largest = max(OFFICIAL_COUNTS[name]["train"].photos for name in datasets)
    # RefCOCO and RefCOCO+ hold out the same photos, and RefCOCOg others.
    held_out = {
        "unc" if name in ("refcoco", "refcoco+") else name: sum(
            counts.photos for split, counts in OFFICIAL_COUNTS[name].items() if split != "train"
        )
        for name in datasets
    }
    return largest, sum(held_out.values())


def count_difference(rows: Sequence[Expression], dataset: str) -> str | None:
    """Describe the first split whose size is not the published one."""
    official = OFFICIAL_COUNTS[dataset]
    for split in [*official, *sorted({row.split for row in rows} - set(official))]:
        own = [row for row in rows if row.split == split]
        found = Counts(len({r.ref_id for r in own}), len(own), len({r.image_id for r in own}))
        if found != official.get(split):
            return f"split {split} has {found}; officially {official.get(split, 'there is none')}"
    return None
