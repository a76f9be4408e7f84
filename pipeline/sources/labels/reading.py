"""The rows of a folder of label files, with the splits that it implies."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from ...common.errors import DataError
from ...index.rows import RESERVED, BadRow, Row
from ...index.units import in_pixels
from .choosing import Chosen, is_per_picture, path_splits
from .errors import NotUnderstood
from .notes import IGNORED, Found, LeftOut, note_left_out
from .other_tools import other_tool
from .phrases import with_phrases

LARGE_PICTURE = (10_000, 10_000)  # stands in for a size that the labels do not give
FEW = 3


def read_rows(folder: Path, chosen: Chosen, phrase_from: str | None) -> list[Row | BadRow]:
    rows: list[Row | BadRow] = []
    by_category: list[Row | BadRow] = []
    for label_format in dict.fromkeys(chosen.values()):
        names = [name for name in chosen if chosen[name] is label_format]
        target = by_category if hasattr(label_format, "CATEGORIES_AS_PHRASES") else rows
        if is_per_picture(label_format):
            paths = [folder / name for name in names]
            found = _kept(label_format.folder_rows(folder, paths), label_format.NAME)
            target += _unless_all_bad(found, f"{label_format.NAME} in data.annotations")
        else:
            target += [row for name in names for row in _file_rows(folder, name, label_format)]
    splits = path_splits(chosen)
    rows += with_phrases(by_category, phrase_from)
    return [_placed(row, splits) if isinstance(row, Row) else row for row in rows]


def _placed(row: Row, splits: dict[str, str | None]) -> Row:
    split = row.split or splits.get(str(row.file))
    return row if split == row.split else row._replace(split=split)


def _file_rows(folder: Path, name: str, label_format: ModuleType) -> list[Row | BadRow]:
    try:
        found = label_format.rows(folder / name)
        named = (row if isinstance(row, LeftOut) else row._replace(file=name) for row in found)
        return _unless_all_bad(_kept(named, name), name)
    except NotUnderstood as error:
        raise DataError(other_tool(name, folder / name) or str(error)) from error


def _kept(found: Iterable[Found], name: str) -> list[Row | BadRow]:
    """Count what a format left out, and what any drawing tool may leave behind."""
    rows: list[Row | BadRow] = []
    counts: Counter[str] = Counter()
    for row in found:
        if isinstance(row, LeftOut):
            counts[row.what] += 1
        elif isinstance(row, Row) and row.category in RESERVED:
            counts[IGNORED.what] += 1
        elif isinstance(row, Row) and _is_stray_click(row):
            counts["stray clicks, whose boxes are under a pixel across"] += 1
        else:
            rows.append(row)
    for what, count in counts.items():
        note_left_out(name, count, what)
    return rows


def _is_stray_click(row: Row) -> bool:
    """Only a drawing tool's format fixes the unit. In a table, such a box is a slip to correct."""
    if row.unit is None or not isinstance(row.box, tuple):
        return False
    x1, y1, x2, y2 = in_pixels(row.box, row.unit, row.size or LARGE_PICTURE)
    width, height = round(abs(x2 - x1), 6), round(abs(y2 - y1), 6)
    may_be_fractions = row.unit == "pixels" and max(row.box) <= 2 and width and height
    return not may_be_fractions and (min(width, height) < 1 or max(width, height) == 1)


def _unless_all_bad(rows: list[Row | BadRow], name: str) -> list[Row | BadRow]:
    """A file that is not what it was taken for gets one message, and not one for each row."""
    if not rows:
        raise DataError(f"{name} has no rows")
    faults = [row.fault if isinstance(row, BadRow) else row.box for row in rows]
    if len(rows) > FEW and all(isinstance(fault, str) for fault in faults):
        raise NotUnderstood(
            f"none of the {len(rows):,} rows of {name} can be read. The first is "
            f"{rows[0].file}, {rows[0].place}: {faults[0]}"
        )
    return rows
