"""What a run computes: two runs may share a checkpoint only if all of it is equal."""

import hashlib
import json
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from model.components import FAMILIES, HOSTS, LOSSES
from model.errors import ModelError
from model.schema import own_keys
from pipeline.common.files import file_digest
from pipeline.common.schema import marked
from pipeline.common.source_code import ROOT, code_digest, import_closure
from stages.common.inputs import user_path
from stages.common.params import flatten
from stages.settings.defaults import training_defaults
from stages.settings.full import ENCODER_KEYS, WEIGHT_KEYS, Settings
from stages.settings.train import SAME_RECIPE, Train
from stages.settings.unread import is_read

LIBRARIES = ("torch", "transformers", "accelerate", "albumentations", "numpy", "pillow")
DIGITS = 12
SECTIONS = ("model", "loss", "train")
SAME_RECIPE_KEYS = {*marked(Train, SAME_RECIPE, "train."), "processes", *LIBRARIES}


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


def training_settings(settings: Settings) -> dict[str, Any]:
    return flatten(settings.model_dump(mode="json", include=set(SECTIONS)))


def run_identity(
    settings: Settings, shards_hash: str, processes: int, precision: str
) -> dict[str, Any]:
    code = code_in_use(settings)
    # A key that a user's other file declares, and that nobody has changed, is no part of this run.
    idle = {
        f"{section}.{key}"
        for section, kind in (("model", HOSTS), ("model", FAMILIES), ("loss", LOSSES))
        for name in kind.names()
        if kind.file(name) not in code
        for key in own_keys(kind.settings(name))
    }
    defaults = training_defaults()
    chosen = {
        key: value
        for key, value in training_settings(settings).items()
        if ".".join(key.split(".")[:2]) not in idle or value != defaults[key]
    }
    for key, path in settings.model_files().items():
        if path:
            hashes = [file_digest(file, "sha256") for file in files_under(user_path(path))]
            chosen[f"files in {key}"] = fingerprint(hashes)
    return {
        **chosen,
        "shards": shards_hash[:DIGITS],
        "processes": processes,
        "precision": precision,
        **library_versions(),
        **{
            file.relative_to(ROOT).as_posix(): code_digest(file.read_bytes())[:DIGITS]
            for file in sorted(code)
        },
    }


def fingerprint(values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:DIGITS]


def changed_keys(theirs: dict[str, Any], ours: dict[str, Any]) -> list[str]:
    """A setting that either lacks has its default there, and one that is not read never counts."""
    theirs, ours = (training_defaults() | each for each in (theirs, ours))
    return [
        key
        for key in ours | theirs
        if theirs.get(key) != ours.get(key)
        and key != "train.resume_from"
        and is_read(key, ours)
        # Where a setting names files, their content counts and their place does not.
        and f"files in {key}" not in ours.keys() & theirs.keys()
        and (key in ours or not key.startswith("files in "))
    ]


def changed_settings(record: dict[str, Any], ours: dict[str, Any]) -> list[str]:
    """Paths are left out: a saved model does not record them, and a file may have moved."""
    paths = (*WEIGHT_KEYS, *ENCODER_KEYS)
    return [key for key in changed_keys(record, ours) if key in ours and key not in paths]


def differences(theirs: dict[str, Any], ours: dict[str, Any]) -> list[str]:
    return [
        f"{key} was {theirs.get(key)}, is {ours.get(key)}" for key in changed_keys(theirs, ours)
    ]


def same_recipe(theirs: dict[str, Any], ours: dict[str, Any]) -> bool:
    """Whether the weights and scores of one run's epochs can stand for the other's."""
    return set(changed_keys(theirs, ours)) <= SAME_RECIPE_KEYS


def code_in_use(settings: Settings) -> set[Path]:
    """The stage's own files, with the run's host, encoder families, shapes and loss terms."""
    from model.encoders import SCRATCH, SCRATCH_FOLDER, find_family, model_type  # loads torch
    from model.storage.saved_code import network_files

    config, start = settings.architecture(), settings.model_files()["train.init_from"]
    sources = {"vision_encoder": config.vision_encoder, "text_encoder": config.text_encoder}
    if start:
        sources = {role: str(user_path(start) / role) for role in sources}
    shapes = (SCRATCH_FOLDER / f"{name.removeprefix(SCRATCH)}.json" for name in sources.values())
    families = []
    for role, source in sources.items():
        with suppress(ModelError):  # SimVG's text side is no model; building names any real fault
            families.append(find_family(model_type(role, source), role))
    weights = settings.loss.model_dump()
    terms = [LOSSES.file(name) for name in LOSSES.names() if weights.get(name)]
    files = network_files(config.network, families) | import_closure(
        [ROOT / "stages/train.py", *terms]
    )
    # Every host's declarations are in this one, and their values are in the identity.
    files -= {HOSTS.folder / "settings.py"}
    return files | {file for file in shapes if file.is_file()}


def files_under(path: Path) -> list[Path]:
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]
