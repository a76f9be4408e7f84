"""Finds presets and expands them to settings."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.common.schema import not_a_choice
from stages.common.errors import UsageError
from stages.common.params import flatten, read_yaml

FOLDER = Path(__file__).parent
_read_once = cache(read_yaml)  # a study expands each preset many times


def preset_files() -> dict[str, Path]:
    return {file.stem: file for file in sorted(FOLDER.glob("*/*.yaml"))}


def model_presets() -> list[str]:
    return [name for name, file in preset_files().items() if file.parent.name == "models"]


def is_data_preset(name: str) -> bool:
    return (FOLDER / "data" / f"{name.lower()}.yaml").is_file()


def expand(name: str, current: dict[str, Any]) -> dict[str, Any]:
    """The dotted keys that a preset sets, when it is applied to the `current` ones."""
    files = preset_files()
    if name.lower() not in files:
        raise UsageError(f"preset {not_a_choice(name, list(files))}")
    values = deepcopy(_read_once(files[name.lower()]))
    del values["about"]
    values.pop("departs", None)
    inherited = expand(values.pop("extends"), current) if "extends" in values else {}
    for_host = values.pop("by_host", {}).get(current.get("model.host"), {})
    alone = "".join(current.get("data.datasets") or ())  # a mix of datasets matches none
    for_dataset = values.pop("by_dataset", {}).get(alone, {})
    return inherited | flatten(values) | flatten(for_host) | flatten(for_dataset)


def describe_presets() -> str:
    files = preset_files()
    width = max(map(len, files))
    lines = []
    for kind in dict.fromkeys(file.parent for file in files.values()):
        lines.append(f"{kind.name}:")
        own = sorted(name for name, file in files.items() if file.parent == kind)
        lines += [f"  {name:{width}}  {read_yaml(files[name])['about']}" for name in own]
    return "\n".join(lines)
