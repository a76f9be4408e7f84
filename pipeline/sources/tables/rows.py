"""Turn a table's cells into rows, reading its numbers in the table's own convention."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress

from ...common.errors import DataError
from ...index.rows import BadRow, Row
from ...index.table import Box
from .cells import SIZES, XYWH, XYXY, Cells, Table
from .numbers import NumberReader


def table_rows(table: Table, file_name: str) -> Iterator[Row | BadRow]:
    if table.unused_columns:
        names = ", ".join(map(repr, table.unused_columns[:20]))
        print(f"{file_name}: these columns are not used: {names}", file=sys.stderr)
    coordinates = (line.cells.get(column) for line in table.rows for column in XYWH + XYXY)
    numbers = NumberReader((cell for cell in coordinates if isinstance(cell, str)), table.delimiter)
    for line in table.rows:
        place = f"row {line.number}"
        if line.fault:
            yield BadRow(line.fault, place)
            continue
        box: Box | str
        size = None
        try:
            box = _read_box(line.cells, numbers)
            size = _read_size(line.cells, numbers, box)
        except DataError as error:
            box = str(error)
        words = {column: str(cell) for column, cell in line.cells.items()}
        yield Row(
            image=words.get("image", ""),
            text=words.get("text", ""),
            box=box,
            split=words.get("split"),
            group=words.get("group"),
            category=words.get("category", "object"),
            size=size,
            place=place,
        )


def _read_size(cells: Cells, numbers: NumberReader, box: Box) -> tuple[float, float] | None:
    for columns in SIZES:
        # The size only checks the boxes, so one that is absent, 0 or unreadable is no fault.
        with suppress(KeyError, DataError):
            width, height = (numbers.read(str(cells[column])) for column in columns)
            own = (abs(box[2] - box[0]), abs(box[3] - box[1]))
            is_the_box = columns == ("width", "height") and math.dist((width, height), own) < 2
            if width and height and not is_the_box:
                return width, height
    return None


def _read_box(cells: Cells, numbers: NumberReader) -> Box:
    def value(column: str) -> float:
        cell = cells[column]
        try:
            return numbers.read(cell) if isinstance(cell, str) else cell
        except DataError as error:
            raise DataError(f"{column}: {error}") from error

    boxes = []
    if all(column in cells for column in XYWH):
        x, y, w, h = map(value, XYWH)
        boxes.append((x, y, x + w, y + h))
    if all(column in cells for column in XYXY):
        x1, y1, x2, y2 = map(value, XYXY)
        boxes.append((x1, y1, x2, y2))
    if not boxes:
        missing = min(([c for c in box if c not in cells] for box in (XYWH, XYXY)), key=len)
        raise DataError(f"the box lacks {', '.join(missing)}")
    if len(boxes) == 2 and not math.dist(*boxes) <= 0.1:
        raise DataError("x, y, w, h and x1, y1, x2, y2 give different boxes; keep one set")
    return boxes[-1]
