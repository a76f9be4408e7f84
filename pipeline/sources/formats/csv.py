"""CSV as people save it: any usual delimiter, titles above the header, files joined end to end."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from ...common.errors import DataError
from ...index.rows import BadRow, Row
from ..tables.cells import COLUMNS, XYWH, XYXY, Line, Table, column_name, read_text, unused_columns
from ..tables.rows import table_rows

NAME = "CSV"
SUFFIXES = (".csv", ".tsv", ".txt")

NEEDED = "image, text, and either x, y, w, h or x1, y1, x2, y2"
DELIMITERS = ",;\t|"
HEADER_WITHIN_ROWS = 50

Record = tuple[int, list[str] | csv.Error]


def rows(path: Path) -> Iterator[Row | BadRow]:
    return table_rows(read_table(path), path.name)


def read_table(path: Path, *, boxes: bool = True) -> Table:
    """The header is the first row that has the needed columns, under any of the delimiters."""
    text, name = read_text(path), path.name
    headings = [
        (number, delimiter, [column_name(cell) for cell in record])
        for delimiter in DELIMITERS
        for number, record in islice(_records(text, delimiter), HEADER_WITHIN_ROWS)
        if isinstance(record, list)
    ]
    for number, delimiter, header in headings:
        if not _missing(header, boxes):
            if twice := [column for column in COLUMNS if header.count(column) > 1]:
                raise DataError(f"{name}, row {number}: the column {twice[0]} is there twice")
            records = _records(text, delimiter)
            strays = list(_stray_lines(islice(records, number)))
            lines = strays + list(_lines(records, header, delimiter))
            return Table(lines, delimiter, unused_columns(header))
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


def _stray_lines(records: Iterator[Record]) -> Iterator[Line]:
    """Titles above the header are skipped, but data there must not vanish with them."""
    for number, record in records:
        cells = record if isinstance(record, list) else []
        if sum(bool(re.fullmatch(r"-?\d[\d.,]*\s*", cell)) for cell in cells) >= len(XYWH):
            yield Line(number, {}, f"it holds a box, but lies above the header ({NEEDED})")


def _lines(records: Iterator[Record], header: list[str], delimiter: str) -> Iterator[Line]:
    width = max(position for position, column in enumerate(header, 1) if column)
    for number, record in records:
        if isinstance(record, csv.Error):
            too_long = "field limit" in str(record)
            cause = "a cell is far too long" if too_long else "a quotation mark is out of place"
            yield Line(number, {}, f"{cause} ({record})")
            continue
        values = [cell.strip() for cell in record]
        if not any(values) or list(map(column_name, values[:width])) == header[:width]:
            continue  # An empty row, or the header again where two files were joined.
        if any(values[width:]):
            fault = f"it has more cells than the header; quote a cell that holds {delimiter!r}"
            yield Line(number, {}, fault)
            continue
        pairs = zip(header, values, strict=False)
        yield Line(
            number, {column: value for column, value in pairs if column in COLUMNS and value}
        )
