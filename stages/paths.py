"""Where the stages after `shard` read and write, relative to the workspace."""

import os
from pathlib import Path

SHARDS = Path("data/shards")
MODEL = Path("results/model")
CURVES = Path("results/curves")
METRICS = Path("results/metrics.json")
PREDICTIONS = Path("results/predictions")
STUDIES = Path("results/studies")


def real_workspace() -> Path:
    """The user's own folder, also from inside the copy that a `--temp` or queued run works in."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()
