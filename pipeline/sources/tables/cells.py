"""A table as it was typed: numbered lines of named cells."""

import json
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ...common.errors import DataError

XYWH = ("x", "y", "w", "h")
XYXY = ("x1", "y1", "x2", "y2")
# The picture's size, under the names that labelling tools give it.
SIZES = [(f"{whose}width", f"{whose}height") for whose in ("image", "img", "original", "")]
COLUMNS = ("image", "text", *XYWH, *XYXY, "split", "group", "category", *chain(*SIZES))

Cells = dict[str, str | float]  # Only JSON gives a float. An empty cell is left out.


class Line(NamedTuple):
    number: int  # as a spreadsheet or an editor shows it
    cells: Cells
    fault: str | None = None


class Table(NamedTuple):
    rows: list[Line]
    delimiter: str | None
    unused_columns: list[str]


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


def column_name(heading: str) -> str:
    return re.sub(r"[\s_\ufeff]", "", heading).lower()


def unused_columns(columns: Iterable[str]) -> list[str]:
    return sorted(set(columns) - {"", *COLUMNS})
