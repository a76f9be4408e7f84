"""The command's steps: the settings, the training record, the saved model and what to do next."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.common.files import file_digest
from pipeline.common.schema import not_a_choice
from pipeline.shards.manifest import TRAIN, read_manifest
from pipeline.shards.mix import Mix
from stages.common.errors import UsageError
from stages.common.params import PARAMS, flatten, read_yaml, validate
from stages.common.paths import CODE_ROOT, SHARDS
from stages.presets.library import preset_kind
from stages.scoring.seen import add_pictures, unlisted_note, unlisted_pictures
from stages.settings.full import Settings
from stages.tools.destinations import check_new_folder, ignore_in_git, new_folder
from stages.tools.editing import nest, resolve
from stages.tools.importing.command_line import DATASETS

METHODS_OFF = ("model.tob.enabled=false", "loss.attbalance.enabled=false")


def import_model(
    file: Path,
    preset: str,
    trained_on: str,
    out: Path,
    shards: Path | None = None,
    tokenizer: str | None = None,
    assignments: Sequence[str] = (),
) -> None:
    if not file.is_file():
        raise UsageError(f"there is no file {file}")
    check_new_folder(out, is_model=True)
    dataset = DATASETS.get(trained_on.lower(), trained_on.lower())
    if dataset not in DATASETS.values():
        raise UsageError(f"--trained-on: {not_a_choice(trained_on, list(DATASETS.values()))}")
    settings = _settings(dataset, preset, assignments)
    if shards and not _holds_whole(shards, dataset):
        raise UsageError(f"--shards: {shards} does not hold the whole official {dataset}, alone")

    from model.storage import save_model
    from stages.tools.importing.released import load_released

    host, vocabulary = load_released(file, settings.architecture(), dataset, tokenizer)
    pictures = _training_pictures(shards or SHARDS, dataset)
    record = {
        "imported": {"file": file.name, "sha256": file_digest(file, "sha256"), "dataset": dataset},
        "settings": settings.model_dump(mode="json", include={"model", "loss"}),
        "departures": host.departures(),
        "pictures": pictures,
    }
    ignore_in_git(file)
    with new_folder(out) as partial:
        save_model(partial, host, vocabulary, record)
    print(f"Saved the model in {out}.")
    if note := unlisted_note(pictures):
        print(note)
    _print_next_steps(dataset, preset, out, settings, assignments)


def _settings(dataset: str, preset: str, assignments: Sequence[str]) -> Settings:
    """The published system, as `paper` gives it."""
    if preset_kind(preset) != "models":
        raise UsageError(f"--preset: {preset} is no model preset, such as transvg-r50")
    for assignment in assignments:
        if not assignment.strip().startswith("model."):
            raise UsageError(f"--set changes only `model` keys here, and not {assignment!r}")
    current = flatten(read_yaml(CODE_ROOT / PARAMS)) | {"shards.max_side": None}
    values = resolve(current, [dataset, preset, "paper"], [*assignments, *METHODS_OFF])
    return validate(Settings, nest(values))


def _holds_whole(shards: Path, dataset: str) -> bool:
    """Mixed shards lack the photos that another dataset holds out."""
    manifest = read_manifest(shards)
    source = manifest["source"]
    return source["official"] and source["datasets"] == [dataset] and TRAIN in manifest["splits"]


def _training_pictures(shards: Path, dataset: str) -> list[dict[str, Any]]:
    if not ((shards / "manifest.json").is_file() and _holds_whole(shards, dataset)):
        return [unlisted_pictures(dataset)]
    catalog = Mix(shards).catalog(TRAIN)
    print(f"Listing the {len(catalog.samples):,} training photos in {shards}.", flush=True)
    return add_pictures([], catalog, np.arange(len(catalog.samples)))


def _print_next_steps(
    dataset: str, preset: str, out: Path, settings: Settings, assignments: Sequence[str]
) -> None:
    model = settings.model
    changes = (
        *assignments,
        *(f"model.padding={model.padding}", f"model.mask={model.mask}", f"train.init_from={out}"),
        *("model.tob.enabled=true", "loss.attbalance.enabled=true"),
    )
    is_chosen = PARAMS.is_file() and flatten(read_yaml(PARAMS)).get("data.datasets") == [dataset]
    data = [] if is_chosen else [dataset]
    train = ["tobvg", "preset", *data, preset, *(w for each in changes for w in ("--set", each))]
    score = f"dvc repro shard && tobvg evaluate --model {shlex.quote(str(out))}"
    print("To score it:\n  " + (score if is_chosen else f"tobvg preset {dataset} && {score}"))
    print(f"To add ToB and AttBalance:\n  {shlex.join(train)} && dvc repro")
