"""Applies presets and single settings to params.yaml, keeping its comments."""

import io
import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedSeq

from pipeline.common.atomic import write_atomically
from pipeline.common.schema import nearest
from stages.common.errors import UsageError
from stages.common.params import flatten, read_yaml, validate
from stages.common.paths import CODE_ROOT
from stages.presets.library import expand, is_data_preset
from stages.settings.full import UNTRAINED, Settings

WEIGHT_KEYS = ("train.init_from", "model.vision_weights")
PATH_KEYS = ("data.annotations", "data.images", *WEIGHT_KEYS)
ENCODER_KEYS = ("model.vision_encoder", "model.text_encoder")


def resolve(
    current: dict[str, Any], names: Sequence[str], assignments: Sequence[str] = ()
) -> dict[str, Any]:
    """The dotted settings after each preset, then each KEY=VALUE."""
    values = dict(current)
    # Data first, because a model's recipe can depend on the dataset.
    for name in sorted(names, key=lambda name: not is_data_preset(name)):
        values |= expand(name, values)
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        key = key.strip()
        if not equals:
            raise UsageError(f"--set needs KEY=VALUE, not {assignment!r}")
        if key not in (known := setting_keys()):
            raise UsageError(f"{key} is not a setting; did you mean {nearest(key, known)}?")
        values[key] = _parse(key, text, is_list=isinstance(values.get(key), list))
    validate(Settings, nest(values))
    return values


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
        _put(document, key, value)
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
        _put(nested, key, value)
    return nested


def _put(document: Any, key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for section in sections:
        if not isinstance(document.get(section), dict):
            document[section] = {}
        document = document[section]
    document[last] = value


def setting_keys(section: Any = Settings, prefix: str = "") -> list[str]:
    return [
        key
        for name, field in section.model_fields.items()
        for key in (
            setting_keys(field.annotation, f"{prefix}{name}.")
            if hasattr(field.annotation, "model_fields")
            else [f"{prefix}{name}"]
        )
    ]


def _parse(key: str, text: str, is_list: bool) -> Any:
    if key in WEIGHT_KEYS and text.lower() in ("", "null", "none"):
        return UNTRAINED.as_posix()
    if key in PATH_KEYS or (key in ENCODER_KEYS and Path(text).expanduser().exists()):
        return _locate(key, text)
    try:
        return YAML(typ="safe").load(f"[{text}]" if is_list and "[" not in text else text)
    except YAMLError:
        raise UsageError(f"{key}: cannot read the value {text!r}") from None


def _locate(key: str, text: str) -> str:
    """A `--temp` run sees only tracked files, so any path but the code's own is made absolute."""
    path = Path(text).expanduser()
    if not text or not path.exists():
        raise UsageError(f"{key}: {text!r} does not exist")
    path = path.resolve()
    if any(path.is_relative_to(CODE_ROOT / package) for package in ("pipeline", "stages")):
        return path.relative_to(CODE_ROOT).as_posix()
    return str(path)
