"""What a finished run hands on: its model, and that model's answers on training pictures."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from model.prediction.grounder import Grounder
from model.prediction.inference import Request
from pipeline.common.atomic import atomic_folder
from pipeline.shards.catalog import Catalog
from pipeline.shards.generated import set_apart
from stages.common.paths import MODEL, TRAINING_PREDICTIONS
from stages.runtime.frozen_cache import FrozenCache
from stages.scoring.lines import Line, truth_lines, write_lines
from stages.scoring.predicting import Predictor, cached_predictor, make_request

# These keep the training predictions a small part of a full-size run.
MOST_PICTURES, MOST_LINES = 1000, 5000


def export_model(
    saved: Path, catalog: Catalog, cache: FrozenCache | None, device: torch.device, precision: str
) -> None:
    """`saved` is a model in a checkpoint, and `catalog` is view 0's."""
    with atomic_folder(MODEL) as folder:
        shutil.copytree(saved, folder, dirs_exist_ok=True)
    grounder = Grounder.from_pretrained(MODEL, device=device, precision=precision)
    _write_training_predictions(cached_predictor(grounder, cache), catalog)


def _write_training_predictions(predictor: Predictor, catalog: Catalog) -> None:
    """The lines of a seeded draw from the catalog's pictures that it trained on."""
    preprocessor, history = predictor.grounder.preprocessor, predictor.grounder.training["pictures"]
    hashes = [value for entry in history for value in entry["picture_hashes"]]
    samples = np.flatnonzero(np.isin(catalog.samples["picture_hash"].astype(str), hashes))
    rng = np.random.default_rng(0)
    drawn = rng.permutation(samples)
    # Shard by shard, so that few are fetched.
    turns = rng.permutation(len(catalog.shards))[catalog.samples["shard"][drawn]]
    drawn = drawn[np.argsort(turns, kind="stable")]

    def requests() -> Iterator[Request[list[Line]]]:
        count = 0
        for row in drawn[:MOST_PICTURES]:
            jpeg, sample = catalog.load(row)
            lines = truth_lines(set_apart(sample))
            yield make_request(preprocessor, predictor.read_picture, jpeg, sample, lines)
            if (count := count + len(lines)) >= MOST_LINES:
                return

    write_lines(TRAINING_PREDICTIONS, [line for line, _ in predictor(requests())])
