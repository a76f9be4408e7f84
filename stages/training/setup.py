"""Builds the model that a run starts from, and the record that is saved with it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from model.encoders import Encoders
from model.host import Host, build_host
from model.storage import load_model, read_training
from pipeline.shards.catalog import Catalog
from stages.common.inputs import user_path
from stages.scoring.seen import add_pictures
from stages.settings.full import UNTRAINED, Settings
from stages.training.checkpoints import MODEL
from stages.training.identity import library_versions, shards_hash
from stages.training.plan import labelled_rows


def starting_model(
    settings: Settings, manifest: dict[str, Any], catalog: Catalog, checkpoint: Path | None
) -> tuple[Host, PreTrainedTokenizerBase, dict[str, Any]]:
    """The host, its tokenizer and its training record. `catalog` is view 0's."""
    train = settings.train
    config = settings.architecture()
    torch.manual_seed(train.seed)
    seen = []
    if checkpoint or train.init_from.name != UNTRAINED.name:
        folder = checkpoint / MODEL if checkpoint else user_path(train.init_from)
        host, tokenizer = load_model(folder, config)
        seen = read_training(folder).get("pictures", [])
    else:
        encoders = Encoders(config, phrases=_phrases(catalog))
        host, tokenizer = build_host(config, encoders), encoders.tokenizer
    rows = labelled_rows(catalog, train.label_fraction, train.seed)
    used = np.unique(catalog.expressions["sample"][rows])
    record = {
        "settings": settings.model_dump(mode="json", exclude={"presets", "evaluate", "run"}),
        "shards": {"sha256": shards_hash(), **{key: manifest[key] for key in ("source", "recipe")}},
        "versions": library_versions(),
        "departures": host.departures(),
        "expressions": len(rows),
        "pictures": add_pictures(seen, manifest["source"], catalog, used),
    }
    return host.train(), tokenizer, record


def check_model(settings: Settings) -> Host:
    """Build the model as training will, so that a setting that does not fit it is found now."""
    config = settings.architecture()
    if folder := settings.model_files()["train.init_from"]:
        return load_model(user_path(folder), config)[0]
    return build_host(config, Encoders(config))


def _phrases(catalog: Catalog) -> Iterator[str]:
    for sample in range(len(catalog.samples)):
        for ref in catalog.load(sample)[1]["refs"]:
            yield from (sentence["text"] for sentence in ref["sentences"])
