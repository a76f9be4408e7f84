"""Applies presets and single settings to params.yaml, keeping its comments."""

import io
import itertools
import os
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from pipeline.common.atomic import write_atomically
from pipeline.common.schema import fields_of, nearest
from pipeline.shards.files import is_url
from stages.common.errors import UsageError
from stages.common.params import flatten, read_yaml, validate
from stages.presets.library import expand, preset_files, preset_kind, views_after
from stages.settings.defaults import UNTRAINED
from stages.settings.full import ENCODER_KEYS, WEIGHT_KEYS, Settings
from stages.settings.unread import unread_settings
from stages.tools.local_copies import local_copies

FIELDS = fields_of(Settings)
PATH_KEYS = ("data.annotations", "data.images", *WEIGHT_KEYS)


def resolve(
    current: dict[str, Any],
    names: Sequence[str],
    assignments: Sequence[str] = (),
    meant: Collection[str] = (),
) -> dict[str, Any]:
    """The dotted settings after each preset, then each KEY=VALUE. Missing keys get defaults.

    A key that the host does not read goes back to its default, unless it is assigned or `meant`.
    """
    values = dict(current)
    # Data first, because a model's recipe can depend on the dataset.
    for name in sorted(names, key=lambda name: preset_kind(name) != "data"):
        changes = expand(name, values)
        values |= changes | local_copies(values, changes)
        before = values.get("presets") or []
        values["presets"] = _recorded(before, name.lower())
        if preset_kind(name) != "modifiers":
            values |= views_after(before, values["presets"])
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        key = key.strip()
        if not equals:
            raise UsageError(f"--set needs KEY=VALUE, not {assignment!r}")
        if key not in FIELDS:
            raise UsageError(f"{key} is not a setting; did you mean {nearest(key, FIELDS)}?")
        values[key] = _parse(
            key, text, is_list=isinstance(values.get(key, FIELDS[key].default), list)
        )
    for key in (*PATH_KEYS, *ENCODER_KEYS):
        if isinstance(values.get(key), str):
            values[key] = _relative_if_inside(Path(values[key])) or values[key]
    meant = {*meant, *(each.partition("=")[0].strip() for each in assignments)}
    values |= {key: value for key, value in unread_settings(values).items() if key not in meant}
    complete = flatten(validate(Settings, nest(values)).model_dump(mode="json"))
    return values | {key: value for key, value in complete.items() if key not in values}


def _recorded(applied: list[str], name: str) -> list[str]:
    """The presets in force after `name`: one for the data, one for the model, then modifiers."""
    kinds = {each: preset_kind(each) for each in applied if each in preset_files()}
    kind = preset_kind(name)
    undone = {"data": ["data"], "models": ["models", "modifiers"]}.get(kind, [])
    kept = [each for each in kinds if each != name and kinds[each] not in undone]
    return [name, *kept] if kind == "data" else [*kept, name]


def edit_params(path: Path, values: dict[str, Any]) -> None:
    """Write dotted `values` into the file, touching only the lines that change."""
    before = flatten(read_yaml(path))
    yaml = YAML()
    yaml.width = 4096
    yaml.representer.add_representer(
        type(None), lambda self, _: self.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    document = yaml.load(path)
    for key, value in values.items():
        if key in before and before[key] == value:
            continue
        if isinstance(value, list):
            value = CommentedSeq(value)
            value.fa.set_flow_style()
        _write(document, key, value)
    text = io.StringIO()
    yaml.dump(document, text)
    write_atomically(path, text.getvalue())


def back_up(path: Path) -> Path:
    """Copy `path` to a name that no earlier copy has."""
    names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    return Path(shutil.copy(path, next(name for name in names if not name.exists())))


def nest(values: dict[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in values.items():
        *sections, last = key.split(".")
        section = nested
        for name in sections:
            if not isinstance(section.get(name), dict):
                section[name] = {}
            section = section[name]
        section[last] = value
    return nested


def _write(section: CommentedMap, key: str, value: Any) -> None:
    *parents, last = key.split(".")
    for name in parents:
        if not isinstance(section.get(name), dict):
            _insert(section, name, CommentedMap(), None)
        section = section[name]
    if last in section:
        section[last] = value
        if comments := section.ca.items.get(last):
            # DVC writes lists as blocks. This remnant of one would garble the lines after it.
            comments[3] = None
    else:
        _insert(section, last, value, FIELDS[key].description)


def _insert(section: CommentedMap, name: str, value: Any, comment: str | None) -> None:
    """Never after a line that ends its section, which holds the next section's heading."""
    nested = (place for place, each in enumerate(section.values()) if isinstance(each, dict))
    section.insert(next(nested, max(0, len(section) - 1)), name, value)
    if comment:
        section.yaml_add_eol_comment(" ".join(comment.split()), name, column=0)


def _parse(key: str, text: str, is_list: bool) -> Any:
    if key in WEIGHT_KEYS and text.lower() in ("", "null", "none"):
        return UNTRAINED.as_posix()
    if key == "data.shards" and not text.lstrip().startswith(("[", "{")):
        names = [] if text.lower() in ("", "null", "none") else text.split(",")
        return [name if is_url(name) else _locate(key, name) for name in map(str.strip, names)]
    if key in PATH_KEYS or (key in ENCODER_KEYS and Path(text).expanduser().exists()):
        return _locate(key, text)
    try:
        return YAML(typ="safe").load(f"[{text}]" if is_list and "[" not in text else text)
    except YAMLError:
        raise UsageError(f"{key}: cannot read the value {text!r}") from None


def _locate(key: str, text: str) -> str:
    path = Path(text).expanduser()
    if not text or not path.exists():
        raise UsageError(f"{key}: {text!r} does not exist")
    # Not resolved at first, so that a link inside the workspace counts as inside.
    return _relative_if_inside(Path(os.path.normpath(path.absolute()))) or str(path.resolve())


def _relative_if_inside(path: Path) -> str | None:
    """A relative path follows the workspace when that is copied or moved."""
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else None
