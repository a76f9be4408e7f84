"""Sets a run beside the published system that it is nearest to."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pipeline.common.data_config import READY_SHARDS
from pipeline.shards.filters import Filter
from stages.common.data_settings import UNSET_PROBABILITY
from stages.common.params import flatten
from stages.presets.library import expand, preset_departures, preset_files
from stages.reporting.papers import read_papers
from stages.reporting.results import Split
from stages.settings.defaults import UNTRAINED, model_defaults
from stages.settings.full import Evaluate

METHODS = {"tob": "model.tob.", "attbalance": "loss.attbalance."}
WITH_METHODS = {
    "none": "with both methods off",
    "tob": "with ToB alone",
    "attbalance": "with AttBalance alone",
    "tob+attbalance": "with both ToB and AttBalance",
}
AUGMENTATION = (
    "Augmentation never cuts the box, spares more sentences from crops and flips, "
    "and jitters less where a sentence names a colour."
)
SWITCHES = tuple(f"{section}enabled" for section in METHODS.values())
# With any of these changed, a run is another system and not a departure from this one.
PARTS = {
    "model.vision_encoder": "vision encoder",
    "model.text_encoder": "text encoder",
    "model.rival.method": "rival token reduction",
}


class Departure(NamedTuple):
    setting: str
    ours: str
    paper: str


@dataclass(frozen=True)
class Comparison:
    preset: str | None  # None for a host that neither paper has
    departures: list[Departure]
    notes: list[str]  # departures that are no setting
    figures: dict[str, float]  # the paper's Acc@0.5, for the splits that it may stand beside
    source: str | None  # of those figures
    obstacles: list[str]  # why other splits have none


def compare(
    training: Mapping[str, Any],
    evaluate: Evaluate,
    scored_source: Mapping[str, Any],
    splits: list[Split],
) -> Comparison:
    """`training` is a saved model's record, and `scored_source` the scored shards' source."""
    papers, run = read_papers(), _effective(training)
    candidates = {
        name: _to_the_letter(name, run)
        for name in papers["presets"]
        if name in preset_files() and expand(name, run)["model.host"] == run["model.host"]
    }
    if not candidates:
        return Comparison(None, [], [], {}, None, [f"Neither paper has host {run['model.host']}."])

    def distance(name: str) -> tuple[int, ...]:
        wanted = candidates[name]
        switches = sum(run[key] != wanted[key] for key in SWITCHES)
        return len(_other_parts(run, wanted)), len(_differing(run, wanted)), switches

    preset = min(candidates, key=distance)
    wanted = candidates[preset]
    changed = [(key, run.get(key), wanted[key]) for key in _differing(run, wanted)]
    changed += _scoring_changes(run, wanted, evaluate)
    departures = [Departure(key, _show(ours), _show(paper)) for key, ours, paper in changed]
    notes = [*preset_departures(preset), *training["departures"]]
    if "imported" not in training:
        notes.append(AUGMENTATION)
    notes += scored_source.get("departs", [])
    if unusable := scored_source["unusable_expressions"]:
        notes.append(f"{unusable:,} expressions of the official data were unusable and left out.")

    method = "+".join(name for name, part in METHODS.items() if run[f"{part}enabled"]) or "none"
    row = papers["presets"][preset].get(method)
    obstacles = list(_data_obstacles(training, scored_source))
    if parts := _other_parts(run, wanted):
        obstacles.append(f"The model differs from {preset} in its {' and '.join(parts)}.")
    if row is None:
        obstacles.append(f"Neither paper reports this model {WITH_METHODS[method]}.")
    if obstacles:
        return Comparison(preset, departures, notes, {}, None, obstacles)
    reported, source = dict(zip(papers["splits"], row["acc50"], strict=True)), row["source"]
    other = row.get("other_datasets")
    if other and any(split.name in other["acc50"] for split in splits):
        reported, source = other["acc50"], other["source"]
    figures = {}
    for split in splits:
        if reported.get(split.name) is None:
            obstacles.append(f"The paper gives no figure for this model on {split.name}.")
        elif split.scores["excluded"]:
            obstacles.append(f"Part of {split.name} was left out of the scores.")
        else:
            figures[split.name] = reported[split.name]
    return Comparison(preset, departures, notes, figures, source, obstacles)


def _effective(training: Mapping[str, Any]) -> dict[str, Any]:
    """The run's dotted settings, with the probabilities that an unset one stood for."""
    stated = model_defaults() | {"train.small_boxes": 0.0} | flatten(training["settings"])
    if "imported" in training:  # its record has the network alone
        return stated | {"data.datasets": [training["imported"]["dataset"]]}
    shards = training["shards"]
    if stated.get("data.source") == READY_SHARDS:
        stated["data.datasets"] = shards["source"]["datasets"]
    return stated | flatten(shards["recipe"], "shards.")


def _to_the_letter(preset: str, run: dict[str, Any]) -> dict[str, Any]:
    """The settings that `tobvg preset PRESET paper` sets, and the defaults that papers assume."""
    wanted = expand(preset, run)
    wanted |= expand("paper", run | wanted)
    for key in ("shards.crop", "shards.flip"):
        if wanted.get(key) is None:
            wanted[key] = UNSET_PROBABILITY
    assumed = {"train.label_fraction": 1.0, "train.small_boxes": 0.0}
    return assumed | {"train.init_from": UNTRAINED.as_posix()} | wanted


def _other_parts(run: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    return [name for key, name in PARTS.items() if run.get(key) != wanted.get(key)]


def _differing(run: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Leaves out the switches, which choose the paper's row, and settings that had no effect."""
    idle = [section for section in METHODS.values() if not run[f"{section}enabled"]]
    idle += ["model.mask"] if run["model.padding"] != "keep" else []
    if "train.views" not in run:  # imported, and so trained by its authors
        idle += ["train.", "shards."]
    elif run["train.views"] == "online":
        idle += ["shards.views"]
    return [
        key
        for key in sorted(wanted)
        if run.get(key) != wanted[key] and not key.startswith((*SWITCHES, *idle))
    ]


def _scoring_changes(
    run: dict[str, Any], wanted: dict[str, Any], evaluate: Evaluate
) -> Iterator[tuple[str, Any, Any]]:
    if evaluate.precision not in ("auto", "fp32"):
        yield "evaluate.precision", evaluate.precision, "fp32"
    if evaluate.image_size not in (None, run["model.image_size"]):
        yield "evaluate.image_size", evaluate.image_size, wanted["model.image_size"]
    if run["model.tob.enabled"] and evaluate.r not in (None, run["model.tob.r"]):
        yield "evaluate.r", evaluate.r, wanted["model.tob.r"]


def _data_obstacles(training: Mapping[str, Any], scored: Mapping[str, Any]) -> Iterator[str]:
    imported = "imported" in training
    trained_on_whole = imported or training["shards"]["source"]["official"]
    datasets = {name for entry in training["pictures"] for name in entry["datasets"]}
    if not (trained_on_whole and scored["official"]):
        yield "The data is not a whole official dataset."
    if len(datasets) > 1:
        yield f"The model was trained on more than one dataset: {', '.join(sorted(datasets))}."
    elif datasets != set(scored["datasets"]):
        yield "The model was trained on another dataset than it is scored on."
    train = {} if imported else training["settings"]["train"]
    if train.get("label_fraction", 1) < 1 or Filter(**train.get("filter", {})).acts:
        yield "The model was trained on part of the labels."


def _show(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
