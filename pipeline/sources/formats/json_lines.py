"""JSON Lines: one object a line, with the table's columns as its keys."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...common.errors import DataError
from ...index.rows import BadRow, Row
from ..tables.cells import (
    COLUMNS,
    XYWH,
    XYXY,
    Cells,
    Line,
    Table,
    column_name,
    read_text,
    unused_columns,
)
from ..tables.rows import table_rows

NAME = "JSON Lines"
SUFFIXES = (".jsonl", ".ndjson", ".json")


def rows(path: Path) -> Iterator[Row | BadRow]:
    return table_rows(read_table(path), path.name)


def read_table(path: Path) -> Table:
    keys: set[str] = set()
    lines = list(_lines(read_text(path), path.name, keys))
    return Table(lines, None, unused_columns(keys))


def _lines(text: str, name: str, keys: set[str]) -> Iterator[Line]:
    """Yield each line's cells, and add its keys to `keys`."""
    if re.match(r"\s*(\[|\{\s*\n)", text):
        raise DataError(f"{name} is not JSON Lines: write one whole object on each line")
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line := line.lstrip("\ufeff").strip():
            try:
                # Objects arrive as tuples of pairs, so that a repeated key can be seen.
                yield Line(number, _cells(json.loads(line, object_pairs_hook=tuple), keys))
            except DataError as error:
                yield Line(number, {}, str(error))
            except (ValueError, RecursionError) as error:
                yield Line(number, {}, f"it is not valid JSON ({getattr(error, 'msg', error)})")


def _cells(pairs: Any, keys: set[str]) -> Cells:
    if not isinstance(pairs, tuple):
        raise DataError("it is not a JSON object")
    cells: Cells = {}
    for key, value in pairs:
        column = column_name(key)
        keys.add(column)
        if column not in COLUMNS or value is None:
            continue
        if column in cells:
            raise DataError(f"the key {column} is there twice")
        if type(value) not in (str, int, float):
            raise DataError(f"{column} must be a single text or number")
        if isinstance(value, float) and column in XYWH + XYXY:
            cells[column] = value
        elif text := str(value).strip():
            if re.search("[\ud800-\udfff]", text):
                raise DataError(f"{column} holds half of a Unicode surrogate pair")
            cells[column] = text
    return cells
