"""Marks the scores of pictures that an encoder may have seen before tobvg trained it."""

from collections.abc import Iterable, Mapping
from typing import Any

ENCODER_SAW = "encoder_saw"  # in a split's scores, only where it applies
# For each id space of pictures, the labelled sets that hold some of them.
SETS_THAT_HOLD = {"coco": ("COCO", "Visual Genome")}


def overlapping_sets(pretraining_sets: Iterable[str], source: Mapping[str, Any]) -> str:
    """Those of an encoder's sets that share pictures with these shards' source, in words."""
    holders = SETS_THAT_HOLD.get(source["id_space"], ())
    return " and ".join(name for name in pretraining_sets if name in holders)


def pretraining_notes(splits: Iterable[Mapping[str, Any]]) -> list[str]:
    return [
        f"The encoder was trained on {sets}, so it may have seen these held-out photos."
        for sets in dict.fromkeys(each[ENCODER_SAW] for each in splits if ENCODER_SAW in each)
    ]
