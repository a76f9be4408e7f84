"""Where the stages read and write, relative to the workspace."""

import os
from pathlib import Path

CODE_ROOT = Path(__file__).resolve().parents[2]

# DVC deletes a stage's outputs, so those that users do not read lie where they keep no files.
DERIVED = Path(".derived")
REFS = DERIVED / "refs"
INDEX = DERIVED / "index"
PHOTOS = DERIVED / "photos"
REUSE = DERIVED / "reuse"  # no output, so that it outlives a rerun
EXAMPLES = DERIVED / "examples.npz"

FEATURES = Path(".features")
CHECKPOINTS = Path(".checkpoints")
RESULTS = Path("results")
SHARDS = Path("data/shards")
DATA_COUNTS = DERIVED / "shard-counts.json"
MODEL = Path("results/model")
CURVES = Path("results/curves")
METRICS = Path("results/metrics.json")
PREDICTIONS = Path("results/predictions")
TRAINING_PREDICTIONS = Path("results/training-predictions.jsonl")
STUDIES = Path("results/studies")


def real_workspace() -> Path:
    """The user's own folder, also from inside the copy that a `--temp` or queued run works in."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()
