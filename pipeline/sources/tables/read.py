"""Read a CSV or JSON Lines file's cells, for a caller that needs no checked rows."""

from pathlib import Path

from ...common.errors import DataError
from ..formats import csv, json_lines
from .cells import Table


def read_table(path: Path, *, boxes: bool = True) -> Table:
    """Without `boxes`, the header needs only the image and text columns."""
    is_json = path.suffix.lower() in json_lines.SUFFIXES
    table = json_lines.read_table(path) if is_json else csv.read_table(path, boxes=boxes)
    if not table.rows:
        raise DataError(f"{path.name} has no rows")
    return table
