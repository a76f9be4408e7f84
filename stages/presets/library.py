"""Finds presets and expands them to settings."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

from pipeline.common.schema import not_a_choice
from stages.common.errors import UsageError
from stages.common.params import flatten, read_yaml
from stages.settings.defaults import model_defaults
from stages.settings.unread import unread_settings

FOLDER = Path(__file__).parent
VIEWS = "shards.views"
Size = Literal["tiny", "small", "full"]
_read_once = cache(read_yaml)  # a study expands each preset many times


def preset_files() -> dict[str, Path]:
    return {file.stem.lower(): file for file in sorted(FOLDER.glob("*/*.yaml"))}


def model_presets() -> list[str]:
    return [name for name in preset_files() if preset_kind(name) == "models"]


def preset_kind(name: str) -> str:
    """Its folder: data, models or modifiers."""
    return _file(name).parent.name


def preset_size(name: str) -> Size | None:
    """The size that it states, or that a preset which it extends does."""
    size = next((each["size"] for each in _lineage(name) if "size" in each), None)
    if size not in (None, *get_args(Size)):
        raise UsageError(f"preset {name}: size {not_a_choice(size, list(get_args(Size)))}")
    return size


def preset_departures(name: str) -> list[str]:
    """Its sentences on how it differs from the published system, inherited ones first."""
    notes = (note for each in reversed(_lineage(name)) for note in each.get("departs", []))
    return list(dict.fromkeys(notes))


def views_after(before: list[str], after: list[str]) -> dict[str, Any]:
    """`shards.views`, where the change of presets sets it.

    A model's `views` holds over the data's number in any order, and leaves with the model.
    """

    def asked(names: list[str]) -> list[int]:
        lineages = (_lineage(name) for name in names if name in preset_files())
        return [each["views"] for lineage in lineages for each in lineage if "views" in each]

    views = asked(after)
    if not views and asked(before):
        data = (name for name in after if name in preset_files() and preset_kind(name) == "data")
        views = [value for name in data for key, value in expand(name, {}).items() if key == VIEWS]
    return {VIEWS: views[0]} if views else {}


def expand(name: str, current: dict[str, Any]) -> dict[str, Any]:
    """The dotted keys that a preset sets, when it is applied to the `current` ones.

    A model preset sets every `model` and `loss` key: to its default, unless it says otherwise.
    """
    reset: dict[str, dict[str, Any]] = {"models": model_defaults(), "data": {"data.shards": []}}
    expanded = reset.get(preset_kind(name), {})
    dataset = "".join(current.get("data.datasets") or ())  # a mix of datasets matches none
    for values in reversed(_lineage(name)):
        for key in ("about", "departs", "extends", "size", "views"):
            values.pop(key, None)
        for_host = values.pop("by_host", {}).get(current.get("model.host"), {})
        for_dataset = values.pop("by_dataset", {}).get(dataset, {})
        expanded |= flatten(values) | flatten(for_host) | flatten(for_dataset)
    return expanded | (unread_settings(expanded) if preset_kind(name) == "models" else {})


def describe_presets() -> str:
    files = preset_files()
    width = max(map(len, files))
    lines = []
    for kind in dict.fromkeys(map(preset_kind, files)):
        lines.append(f"{kind}:")
        own = sorted(name for name in files if preset_kind(name) == kind)
        lines += [f"  {name:{width}}  {_read_once(files[name]).get('about', '')}" for name in own]
    return "\n".join(lines)


def _file(name: str) -> Path:
    files = preset_files()
    if name.lower() not in files:
        raise UsageError(f"preset {not_a_choice(name, list(files))}")
    return files[name.lower()]


def _lineage(name: str) -> list[dict[str, Any]]:
    """The contents of its file, then of the preset that it extends, and so on."""
    files = [_file(name)]
    while parent := _read_once(files[-1]).get("extends"):
        if _file(parent) in files:
            raise UsageError(f"preset {name}: `extends` leads in a circle, back to {parent}")
        files.append(_file(parent))
    return [deepcopy(_read_once(file)) for file in files]
