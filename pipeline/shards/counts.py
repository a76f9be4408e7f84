"""The data's counts, as DVC metrics. Each is a column of `dvc exp show`, so they are few."""

import json
from pathlib import Path
from typing import Any

from ..common.atomic import write_atomically
from .manifest import TRAIN


def write_counts(path: Path, manifest: dict[str, Any]) -> None:
    splits = manifest["splits"]
    sides = {
        "train": [entry for name, entry in splits.items() if name == TRAIN],
        "held_out": [entry for name, entry in splits.items() if name != TRAIN],
    }
    counts = {
        f"{side}_{unit}": sum(entry[key] for entry in entries)
        for side, entries in sides.items()
        for unit, key in (("pictures", "images"), ("expressions", "expressions"))
    }
    counts["absences"] = sum(entry.get("absences", 0) for entry in splits.values())
    counts["dropped_pictures"] = manifest["source"].get("dropped", {}).get("photos", 0)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps({"data": counts}, indent=1) + "\n")
