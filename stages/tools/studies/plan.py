"""Turns a study and the workspace's settings into runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pipeline.common.schema import not_a_choice
from stages.common.errors import UsageError
from stages.presets.library import expand, model_presets
from stages.settings.full import UNTRAINED
from stages.tools.editing import resolve
from stages.tools.studies.files import Row, Size, Study

Values = dict[str, Any]
# These fit one host only: another has other layers, encoders and loss weights.
HOST_BOUND = ("model.", "loss.", "train.init_from")


@dataclass(frozen=True)
class Run:
    row: str
    dataset: str | None  # the paper's, where it replaces the current data
    seed: int
    settings: Values


@dataclass
class Plan:
    size: Size
    recipe: list[str]  # the presets that the current settings are nearest to
    changes: Values  # the user's own, since those presets
    rows: dict[str, Row] = field(default_factory=dict)  # by the label that results show
    runs: list[Run] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def plan_study(
    study: Study,
    current: Values,
    seeds: int,
    only: Sequence[str] = (),
    assignments: Sequence[str] = (),
) -> Plan:
    recipe, current = nearest_recipe(resolve(current, [])), resolve(current, [], assignments)
    forced = {key: current[key] for key in (each.partition("=")[0].strip() for each in assignments)}
    plan = Plan(_size_of(recipe[0]), recipe, _changes(current, recipe) | forced)
    for row in _chosen_rows(study, only):
        wanted = study.set | forced | row.set
        sized = {key: value for key, value in wanted.items() if isinstance(value, dict)}
        if any(plan.size not in each for each in (*sized.values(), row.model or [plan.size])):
            plan.left_out.append(f"{row.name}: it has no {plan.size} size")
            continue
        wanted |= {key: value[plan.size] for key, value in sized.items()}
        preset = (row.model or study.model).get(plan.size, recipe[0])
        presets, kept = [preset, *recipe[1:]], plan.changes
        if _system(preset) != _system(recipe[0]):
            kept = {key: value for key, value in kept.items() if not key.startswith(HOST_BOUND)}
            kept["train.init_from"] = UNTRAINED.as_posix()
        by_dataset = {
            dataset: _row_settings(row, _with_dataset(current, dataset), presets, kept | wanted)
            for dataset in _datasets(study, plan.size, current, wanted)
        }
        if row.needs and plan.size == "full" and row.needs not in kept:
            how = f"tobvg preset {preset} --set {row.needs}=FILE"
            plan.left_out.append(f"{row.name}: it needs weights of yours ({how})")
            continue
        scaled = [
            f"{key.removeprefix('model.')} {wanted[key]}"
            for key, value in sized.items()
            if key in row.set and wanted[key] != value.get("full")
        ]
        label = f"{row.name} (here {', '.join(scaled)})" if scaled else row.name
        plan.rows[label] = row
        for dataset, settings in by_dataset.items():
            first = settings["train.seed"]
            for seed in range(first, first + seeds):
                plan.runs.append(Run(label, dataset, seed, settings | {"train.seed": seed}))
    if not plan.runs:
        raise UsageError("no row can run:\n  " + "\n  ".join(plan.left_out))
    # A whole table of one seed comes before any second seed.
    plan.runs.sort(key=lambda run: run.seed)
    return plan


def nearest_recipe(current: Values) -> list[str]:
    """The model preset, with `paper` or without, from which the settings have moved least."""
    recipes = [[name, *extra] for extra in ([], ["paper"]) for name in model_presets()]

    def distance(recipe: list[str]) -> tuple[bool, int]:
        changes = _changes(current, recipe)
        # A short schedule or a small batch must not make a model pass for one of another size.
        parts = [key for key in changes if key.startswith("model.")]
        return "model.host" in changes, len(changes) + 10 * len(parts)

    return min(recipes, key=distance)


def _changes(current: Values, recipe: list[str]) -> Values:
    applied = dict(current)
    for name in recipe:
        applied |= expand(name, applied)
    return {key: value for key, value in current.items() if value != applied[key]}


def _size_of(preset: str) -> Size:
    return "tiny" if preset.endswith("-tiny") else "small" if preset.endswith("small") else "full"


def _system(preset: str) -> tuple[str, str]:
    values = expand(preset, {})
    return values["model.host"], values["model.vision_encoder"]


def _chosen_rows(study: Study, only: Sequence[str]) -> list[Row]:
    names, asked = [row.name for row in study.rows], {name.lower() for name in only}
    if unknown := asked - {name.lower() for name in names}:
        raise UsageError(f"--row: {not_a_choice(min(unknown), names)}")
    return [row for row in study.rows if not only or row.name.lower() in asked]


def _datasets(study: Study, size: Size, current: Values, wanted: Values) -> list[str | None]:
    has_own_data = current["data.source"] == "custom" or "data.datasets" in wanted
    if size != "full" or not study.splits or has_own_data:
        return [None]
    return list(dict.fromkeys(split.rpartition("-")[0] for split in study.splits))


def _with_dataset(current: Values, dataset: str | None) -> Values:
    if dataset is None:
        return current
    # The user's own copies of the annotations and photos go on serving.
    chosen = expand(dataset, current) if current["data.source"] == "demo" else {}
    return current | chosen | {"data.datasets": [dataset], "train.select_on": None}


def _row_settings(row: Row, current: Values, presets: list[str], values: Values) -> Values:
    try:
        return resolve(resolve(current, presets) | values | {"train.resume_from": None}, [])
    except UsageError as error:
        raise UsageError(f"row {row.name}: {error}") from None
