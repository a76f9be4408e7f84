"""Builds the model that a run starts from, and the record that is saved with it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from model.components import FAMILIES
from model.config import DetrSettings
from model.encoders import Encoders, find_family
from model.host import Host, build_host, check_image_size
from model.objective import Objective
from model.prediction.tiles import PICTURE_SIDE
from model.preprocessing import Preprocessor
from model.schema import host_settings, own_keys
from model.storage import read_training
from model.storage.warm_start import warm_start
from pipeline.shards.catalog import Catalog
from pipeline.shards.drawing import count_drawn
from pipeline.shards.mix import Mix
from stages.common.errors import UsageError
from stages.common.inputs import user_path
from stages.scoring.seen import add_pictures, unlisted_note
from stages.settings.defaults import training_defaults
from stages.settings.full import Settings
from stages.training.checkpoints.files import MODEL
from stages.training.checkpoints.identity import library_versions, training_settings
from stages.training.data.plan import training_rows
from stages.training.data.true_objects import detected_classes
from stages.training.preflight.readability import check_readable

CHECKED_PHRASES = 5000
# A saved model gets shared, and a URL of shards may be private or hold a password.
UNRECORDED: dict[str, Any] = {"presets": True, "evaluate": True, "run": True, "data": {"shards"}}


def starting_model(
    settings: Settings, mix: Mix, catalog: Catalog, checkpoint: Path | None
) -> tuple[Host, PreTrainedTokenizerBase, dict[str, Any]]:
    """The host, its tokenizer and its training record. `catalog` is view 0's."""
    train = settings.train
    config = settings.architecture()
    torch.manual_seed(train.seed)
    seen, phrases = [], catalog.label("text", catalog.expressions).to_pylist()
    init_from = settings.model_files()["train.init_from"]
    if checkpoint or init_from:
        folder = checkpoint / MODEL if checkpoint else user_path(train.init_from)
        host, tokenizer = warm_start(folder, config)
        seen = read_training(folder).get("pictures", [])
        for note in {unlisted_note(seen, each.source) for each in mix.sets} - {""}:
            print(note, flush=True)
    else:
        encoders = Encoders(config, phrases=phrases)
        host, tokenizer = build_host(config, encoders), encoders.tokenizer
    if not checkpoint:  # its optimiser fits the classes that it has
        host.detect_classes(detected_classes(mix.manifest), tokenizer)
    spread = phrases[:: max(1, len(phrases) // CHECKED_PHRASES)]
    check_readable(tokenizer, spread, host.config.text_encoder, config.network == "small")
    rows = training_rows(catalog, train)
    used = np.unique(catalog.expressions["sample"][rows])
    record = {
        "settings": settings.model_dump(mode="json", exclude=UNRECORDED),
        "shards": {"sha256": mix.sha256, "source": mix.source, "recipe": mix.manifest["recipe"]},
        "versions": library_versions(),
        "departures": host.departures(),
        "expressions": sum(count_drawn(catalog, rows).values()),  # in an epoch
        "generated": int(catalog.expressions["generated"][rows].sum()),
        "dropped_pictures": len(mix.dropped),
        "truncated": sum(Preprocessor(host.config, host.patch, tokenizer).truncated(phrases)),
        "pictures": add_pictures(seen, catalog, used),
        PICTURE_SIDE: _usual_side(catalog, used),
    }
    return host.train(), tokenizer, record


def _usual_side(catalog: Catalog, samples: np.ndarray) -> int:
    """Of the original pictures, which the shards may have reduced."""
    areas = catalog.samples["original_size"][samples].prod(axis=1, dtype=float)
    return round(float(np.median(areas)) ** 0.5)


def check_model(settings: Settings) -> Host:
    """Build the model as training will, so that a setting that does not fit it is found now."""
    config = settings.architecture()
    if folder := settings.model_files()["train.init_from"]:
        host = warm_start(user_path(folder), config)[0]
    else:
        host = build_host(config, Encoders(config))
    if settings.evaluate.image_size:
        check_image_size("evaluate.image_size", settings.evaluate.image_size, host.patch)
    _check_family_keys(settings, host)
    Objective(settings.loss)  # refuses a term whose file is incomplete
    return host


def _check_family_keys(settings: Settings, host: Host) -> None:
    """Which family runs an encoder is known only from that encoder's own files."""
    used = {find_family(each.config.model_type, role) for role, each in host.encoders().items()}
    declared = {name: FAMILIES.settings(name) for name in FAMILIES.names()} | {
        "resnet": DetrSettings
    }
    if host_settings(host.config.network).READS is None:
        return
    values = training_settings(settings)
    for family in declared.keys() - used:
        for key in (f"model.{name}" for name in own_keys(declared[family])):
            if values.get(key) != (default := training_defaults().get(key)):
                raise UsageError(
                    f"{key} is {values[key]}, but only the encoder family {family} reads it, and "
                    f"{host.config.vision_encoder} is of another. Leave it at {default}"
                )
