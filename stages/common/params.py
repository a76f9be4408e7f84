"""Reads a settings file, and reports every fault in it at once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError

from pipeline.common.schema import describe_faults
from stages.common.errors import UsageError

PARAMS = Path("params.yaml")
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


def validate(schema: type[Schema], values: Mapping[str, Any], what: str = "settings") -> Schema:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UsageError("\n  ".join([f"bad {what}:", *describe_faults(schema, error)])) from None


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys, as DVC names them."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat
