"""Turns a study and the workspace's settings into runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline.common.data_config import READY_SHARDS
from pipeline.common.schema import not_a_choice
from stages.common.errors import UsageError
from stages.presets.library import Size, expand
from stages.tools.editing import resolve
from stages.tools.studies.files import Row, Study
from stages.tools.studies.recipe import NO_WEIGHTS, Values, read_recipe


@dataclass(frozen=True)
class Run:
    row: str
    dataset: str | None  # the paper's, where it replaces the current data
    seed: int
    settings: Values


@dataclass
class Plan:
    size: Size
    presets: list[str]  # the workspace's model preset and modifiers
    changes: Values  # the user's own, since those presets
    rows: dict[str, Row] = field(default_factory=dict)  # by the label that results show
    runs: list[Run] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    # For a change or a modifier of the user's, the rows that it does not reach.
    not_carried: dict[str, list[str]] = field(default_factory=dict)


def plan_study(
    study: Study,
    current: Values,
    seeds: int,
    only: Sequence[str] = (),
    assignments: Sequence[str] = (),
) -> Plan:
    recipe, current = read_recipe(resolve(current, [])), resolve(current, [], assignments)
    forced = {key: current[key] for key in (each.partition("=")[0].strip() for each in assignments)}
    plan = Plan(recipe.size, [recipe.model, *recipe.modifiers], recipe.changes | forced)
    for row in _chosen_rows(study, only):
        wanted = study.set | forced | row.set
        sized = {key: value for key, value in wanted.items() if isinstance(value, dict)}
        if any(plan.size not in each for each in (*sized.values(), row.model or [plan.size])):
            plan.left_out.append(f"{row.name}: it has no {plan.size} size")
            continue
        if current["data.source"] == READY_SHARDS and any(k.startswith("shards.") for k in row.set):
            plan.left_out.append(f"{row.name}: it needs other shards than data.shards names")
            continue
        wanted |= {key: value[plan.size] for key, value in sized.items()}
        preset = (row.model or study.model).get(plan.size, recipe.model if study.source else None)
        by_dataset = {}
        for dataset in _datasets(study, plan.size, current, wanted):
            try:
                carried = recipe.apply(preset, _with_dataset(current, dataset))
                by_dataset[dataset] = resolve(
                    carried | wanted | {"train.resume_from": None}, [], meant=wanted
                )
            except UsageError as error:
                raise UsageError(f"row {row.name}: {error}") from None
        first = next(iter(by_dataset.values()))
        usual = expand(preset or recipe.model, first)
        if (
            row.needs
            and plan.size == "full"
            and first.get(row.needs) in (usual.get(row.needs), NO_WEIGHTS)
        ):
            how = f"tobvg preset {preset or recipe.model} --set {row.needs}=FILE"
            plan.left_out.append(f"{row.name}: it needs weights of yours ({how})")
            continue
        scaled = [
            f"{key.removeprefix('model.')} {wanted[key]}"
            for key, value in sized.items()
            if key in row.set and wanted[key] != value.get("full")
        ]
        label = f"{row.name} (here {', '.join(scaled)})" if scaled else row.name
        plan.rows[label] = row
        unused = [name for name in recipe.modifiers if name not in first["presets"]]
        unused += [k for k, v in recipe.changes.items() if k not in wanted and first[k] != v]
        for name in unused:
            plan.not_carried.setdefault(name, []).append(row.name)
        for dataset, settings in by_dataset.items():
            for seed in range(first["train.seed"], first["train.seed"] + seeds):
                plan.runs.append(Run(label, dataset, seed, settings | {"train.seed": seed}))
    if not plan.runs:
        raise UsageError("no row can run:\n  " + "\n  ".join(plan.left_out))
    # A whole table of one seed comes before any second seed.
    plan.runs.sort(key=lambda run: run.seed)
    return plan


def _chosen_rows(study: Study, only: Sequence[str]) -> list[Row]:
    names, asked = [row.name for row in study.rows], {name.lower() for name in only}
    if unknown := asked - {name.lower() for name in names}:
        raise UsageError(f"--row: {not_a_choice(min(unknown), names)}")
    return [row for row in study.rows if not only or row.name.lower() in asked]


def _datasets(study: Study, size: Size, current: Values, wanted: Values) -> list[str | None]:
    has_own_data = current["data.source"] in ("custom", READY_SHARDS) or "data.datasets" in wanted
    if size != "full" or not study.splits or has_own_data:
        return [None]
    return list(dict.fromkeys(split.rpartition("-")[0] for split in study.splits))


def _with_dataset(current: Values, dataset: str | None) -> Values:
    if dataset is None:
        return current
    # The user's own copies of the annotations and photos go on serving.
    chosen = expand(dataset, current) if current["data.source"] == "demo" else {}
    return current | chosen | {"data.datasets": [dataset], "train.select_on": None}
