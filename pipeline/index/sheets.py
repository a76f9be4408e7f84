"""Split the user's CSV or JSON Lines, as people save them, into rows of named cells."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from ..common.errors import DataError
from ..sources.refs.layout import JSON_SUFFIXES

XYWH = ("x", "y", "w", "h")
XYXY = ("x1", "y1", "x2", "y2")
COLUMNS = ("image", "text", *XYWH, *XYXY, "split", "group", "category")
NEEDED = "image, text, and either x, y, w, h or x1, y1, x2, y2"
DELIMITERS = ",;\t|"
HEADER_WITHIN_ROWS = 50

Cells = dict[str, str | float]  # Only JSON gives a float. An empty cell is left out.
Record = tuple[int, list[str] | csv.Error]


class Row(NamedTuple):
    number: int  # as a spreadsheet or an editor shows it
    cells: Cells
    fault: str | None = None


class Table(NamedTuple):
    rows: list[Row]
    delimiter: str | None
    unused_columns: list[str]


def read_table(path: Path, *, boxes: bool = True) -> Table:
    """Without `boxes`, the header needs only the image and text columns."""
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{path.name}, line {line}: the text is not UTF-8; "
            'save the file as UTF-8 (in Excel, "CSV UTF-8")'
        ) from error
    if path.suffix.lower() in JSON_SUFFIXES:
        keys: set[str] = set()
        table = Table(list(_json_rows(text, path.name, keys)), None, _unused(keys))
    else:
        table = _csv_table(text, path.name, boxes)
    if not table.rows:
        raise DataError(f"{path.name} has no rows")
    return table


def _column(heading: str) -> str:
    return re.sub(r"[\s_\ufeff]", "", heading).lower()


def _unused(columns: Iterable[str]) -> list[str]:
    return sorted(set(columns) - {"", *COLUMNS})


def _csv_table(text: str, name: str, boxes: bool) -> Table:
    """The header is the first row that has the needed columns, under any of the delimiters."""
    headings = [
        (number, delimiter, [_column(cell) for cell in record])
        for delimiter in DELIMITERS
        for number, record in islice(_records(text, delimiter), HEADER_WITHIN_ROWS)
        if isinstance(record, list)
    ]
    for number, delimiter, header in headings:
        if not _missing(header, boxes):
            if twice := [column for column in COLUMNS if header.count(column) > 1]:
                raise DataError(f"{name}, row {number}: the column {twice[0]} is there twice")
            records = _records(text, delimiter)
            strays = list(_stray_rows(islice(records, number)))
            rows = strays + list(_csv_rows(records, header, delimiter))
            return Table(rows, delimiter, _unused(header))
    message = f"{name} has no header row with the columns {NEEDED if boxes else 'image and text'}"
    if headings:
        number, _, header = min(headings, key=lambda heading: len(_missing(heading[2], boxes)))
        if set(header) & set(COLUMNS):
            message += f"; row {number} lacks {', '.join(_missing(header, boxes))}"
    raise DataError(message)


def _missing(header: list[str], boxes: bool) -> list[str]:
    layouts = (XYWH, XYXY) if boxes else ((),)
    choices = ([c for c in ("image", "text", *box) if c not in header] for box in layouts)
    return min(choices, key=len)


def _records(text: str, delimiter: str) -> Iterator[Record]:
    # Strict, so that a stray quote is reported and cannot swallow the rows after it.
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    for number in count(1):
        try:
            yield number, next(reader)
        except csv.Error as error:
            yield number, error
        except StopIteration:
            return


def _stray_rows(records: Iterator[Record]) -> Iterator[Row]:
    """Titles above the header are skipped, but data there must not vanish with them."""
    for number, record in records:
        cells = record if isinstance(record, list) else []
        if sum(bool(re.fullmatch(r"-?\d[\d.,]*\s*", cell)) for cell in cells) >= len(XYWH):
            yield Row(number, {}, f"it holds a box, but lies above the header ({NEEDED})")


def _csv_rows(records: Iterator[Record], header: list[str], delimiter: str) -> Iterator[Row]:
    width = max(position for position, column in enumerate(header, 1) if column)
    for number, record in records:
        if isinstance(record, csv.Error):
            too_long = "field limit" in str(record)
            cause = "a cell is far too long" if too_long else "a quotation mark is out of place"
            yield Row(number, {}, f"{cause} ({record})")
            continue
        values = [cell.strip() for cell in record]
        if not any(values) or list(map(_column, values[:width])) == header[:width]:
            continue  # An empty row, or the header again where two files were joined.
        if any(values[width:]):
            fault = f"it has more cells than the header; quote a cell that holds {delimiter!r}"
            yield Row(number, {}, fault)
            continue
        pairs = zip(header, values, strict=False)
        yield Row(number, {column: value for column, value in pairs if column in COLUMNS and value})


def _json_rows(text: str, name: str, keys: set[str]) -> Iterator[Row]:
    """Yield each line's row, and add its keys to `keys`."""
    if re.match(r"\s*(\[|\{\s*\n)", text):
        raise DataError(f"{name} is not JSON Lines: write one whole object on each line")
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line := line.lstrip("\ufeff").strip():
            try:
                # Objects arrive as tuples of pairs, so that a repeated key can be seen.
                yield Row(number, _json_cells(json.loads(line, object_pairs_hook=tuple), keys))
            except DataError as error:
                yield Row(number, {}, str(error))
            except (ValueError, RecursionError) as error:
                yield Row(number, {}, f"it is not valid JSON ({getattr(error, 'msg', error)})")


def _json_cells(pairs: Any, keys: set[str]) -> Cells:
    if not isinstance(pairs, tuple):
        raise DataError("it is not a JSON object")
    cells: Cells = {}
    for key, value in pairs:
        column = _column(key)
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
