"""Read a label file as text, as JSON, or as a checked JSON document."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ...common.errors import DataError
from ...common.problems import explain

HEAD_BYTES = 2**16
CHUNK_CHARACTERS = 2**22


class Entry(BaseModel):
    """A part of a tool's JSON. Keys that are not declared are kept, since one may be the phrase."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    @property
    def extras(self) -> dict[str, Any]:
        return self.model_extra or {}


E = TypeVar("E", bound=Entry)


def read_text(path: Path) -> str:
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{path.name}, line {line}: the text is not UTF-8; "
            'save the file as UTF-8 (in Excel, "CSV UTF-8")'
        ) from error


def read_head(path: Path, size: int = HEAD_BYTES) -> str:
    """The start of a file, to tell its format by. It may be damaged, or no text at all."""
    with path.open("rb") as file:
        data = file.read(size)
    return data.decode(json.detect_encoding(data), errors="replace")


def open_text(path: Path, errors: str = "strict") -> TextIO:
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)), errors=errors, newline="")


def contains(path: Path, *patterns: str) -> bool:
    """Whether each pattern is somewhere in the file. A space in one stands for any, or none."""
    missing, rest = [pattern.replace(" ", r"\s*") for pattern in patterns], ""
    with open_text(path, "replace") as file:
        while missing and (chunk := file.read(CHUNK_CHARACTERS)):
            missing = [pattern for pattern in missing if not re.search(pattern, rest + chunk)]
            rest = "\0" + chunk[-HEAD_BYTES:]  # which nothing takes for the start of the file
    return not missing


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path.name)


def parse_json(text: str, name: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not valid JSON: {error}") from error


def parse_lines(text: str, **options: Any) -> Iterator[tuple[int, Any]]:
    """Each line's number, with its value or a `DataError`."""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line := line.lstrip("\ufeff").strip():
            try:
                yield number, json.loads(line, **options)
            except (ValueError, RecursionError) as error:
                yield number, DataError(f"it is not valid JSON ({getattr(error, 'msg', error)})")


def checked(schema: type[E], value: Any, fault: str, within: str = "") -> E:
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        raise DataError(f"{fault}: {explain(error, within)}") from error
