"""Reads a settings file and explains what is wrong with it."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from ruamel.yaml import YAML, YAMLError

from stages.errors import UsageError

PARAMS = Path("params.yaml")
Fraction = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Section(BaseModel):
    """Settings have no defaults in code: params.yaml is the only source of a value."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


Schema = TypeVar("Schema", bound=BaseModel)


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UsageError(f"{path} is missing; run this in a workspace (`tobvg init DIR` makes one)")
    try:
        content = YAML(typ="safe").load(path)
    except YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold keys and values")
    return content


def nearest(word: object, choices: Iterable[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    return by_lower_case[difflib.get_close_matches(str(word).lower(), by_lower_case, 1, 0)[0]]


def validate(schema: type[Schema], values: Mapping[str, Any], what: str = "settings") -> Schema:
    """Check `values`, reporting every fault at once."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        faults = "\n  ".join(_explain(schema, fault) for fault in error.errors())
        raise UsageError(f"bad {what}:\n  {faults}") from None


def _explain(schema: type[BaseModel], fault: Mapping[str, Any]) -> str:
    path = [part for part in fault["loc"] if isinstance(part, str)]
    key = ".".join(path)
    if fault["type"] == "missing":
        return f"{key} is missing"
    if fault["type"] == "extra_forbidden":
        section: Any = schema
        for part in path[:-1]:
            section = section.model_fields[part].annotation
            section = (get_args(section) or [section])[-1]  # a list's members
        guess = ".".join([*path[:-1], nearest(path[-1], section.model_fields)])
        return f"{key} is not a setting; did you mean {guess}?"
    if fault["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", fault["ctx"]["expected"])
        return f"{key}: {not_a_choice(fault['input'], choices)}"
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
    return f"{key}: {fault['input']!r} is not valid; {fault['msg'].replace('Input', 'it')}"


def not_a_choice(value: object, choices: list[str]) -> str:
    return f"{value!r} is not one of {', '.join(choices)}; did you mean {nearest(value, choices)}?"


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys, as DVC names them."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat
