"""Check the user's own table against their pictures, and turn it into expressions."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..common.errors import DataError
from ..common.problems import Problems
from .checks import check_box, check_phrase, fit_box
from .numbers import NumberReader
from .own_pictures import Picture, open_pictures
from .sheets import XYWH, XYXY, Cells, Row, read_table
from .splits import split_pictures
from .table import Box, Expression

SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}


class _Entry(NamedTuple):
    number: int
    picture: Picture
    text: str
    box: Box
    clipped: bool
    split: str | None
    group: str | None
    category: str


def read_custom(path: Path, images: Path, seed: int) -> tuple[list[Expression], int]:
    """Return the table's expressions, and the number of boxes clipped."""
    rows, delimiter, unused = read_table(path)
    if unused:
        names = ", ".join(map(repr, unused[:20]))
        print(f"{path.name}: these columns are not used: {names}", file=sys.stderr)
    coordinates = (row.cells.get(column) for row in rows for column in XYWH + XYXY)
    numbers = NumberReader((cell for cell in coordinates if isinstance(cell, str)), delimiter)
    pictures = open_pictures(images, (str(r.cells["image"]) for r in rows if "image" in r.cells))
    has_splits = any("split" in row.cells for row in rows)

    problems = Problems()
    entries = []
    for row in rows:
        faults: list[str] = []
        if entry := _read_row(row, pictures, numbers, has_splits, faults):
            entries.append(entry)
        for fault in faults:
            problems.add(f"{path.name}, row {row.number}: {fault}")
    for fault in _divided_groups(entries):
        problems.add(f"{path.name}, {fault}")
    problems.raise_any()

    if not has_splits:
        splits = split_pictures(((e.picture.image_id, e.group) for e in entries), seed)
        entries = [entry._replace(split=splits[entry.picture.image_id]) for entry in entries]
    if all(entry.split == "train" for entry in entries):
        cause = "every row's split is train" if has_splits else "there is one picture or group"
        print(f"Nothing is held out for scoring, because {cause}.")
    clipped = {(entry.picture.image_id, entry.box) for entry in entries if entry.clipped}
    return list(_expressions(entries)), len(clipped)


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        faults.append(str(error))


def _read_row(
    row: Row,
    pictures: dict[str, Picture | str],
    numbers: NumberReader,
    has_splits: bool,
    faults: list[str],
) -> _Entry | None:
    """Each part is checked even when another has failed, so that one run finds every fault."""
    if row.fault:
        faults.append(row.fault)
        return None
    words = {column: str(cell) for column, cell in row.cells.items()}
    picture = pictures[words["image"]] if "image" in words else "it names no image"
    if isinstance(picture, str):
        faults.append(picture)
    with _noting(faults):
        check_phrase(words.get("text", ""))
    split = SPLITS.get(words.get("split", "").lower())
    if has_splits and split is None:
        found = repr(words["split"][:40]) if "split" in words else "empty, though others are not"
        faults.append(f"the split is {found}; write train, val or test")
    with _noting(faults):
        box = _read_box(row.cells, numbers)
        check_box(box)
        if isinstance(picture, Picture):
            box, clipped = fit_box(box, picture.width, picture.height)
    if faults or isinstance(picture, str):
        return None
    group = words["group"].casefold() if "group" in words else None
    category = words.get("category", "object")
    return _Entry(row.number, picture, words["text"], box, clipped, split, group, category)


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


def _divided_groups(entries: list[_Entry]) -> Iterator[str]:
    """A group that is both trained on and held out leaks, and only its owner can choose a side."""
    first: dict[tuple[str, bool], _Entry] = {}
    for entry in entries:
        if entry.group is not None and entry.split is not None:
            first.setdefault((entry.group, entry.split == "train"), entry)
    for (group, is_train), entry in first.items():
        if not is_train and (other := first.get((group, True))):
            yield (
                f"row {entry.number}: the group {group!r} is in {entry.split} here and in train "
                f"in row {other.number}; give it one split, or remove the group column"
            )


def _expressions(entries: list[_Entry]) -> Iterator[Expression]:
    """Rows with the same picture, box and split describe one object."""
    pictures: dict[int, Picture] = {}
    objects: dict[tuple[int, Box, str | None], tuple[int, str]] = {}
    for sentence_id, entry in enumerate(entries):
        picture = pictures.setdefault(entry.picture.image_id, entry.picture)
        key = (picture.image_id, entry.box, entry.split)
        ref_id, category = objects.setdefault(key, (len(objects), entry.category))
        yield Expression(
            dataset="custom",
            split="train" if entry.split == "train" else f"custom-{entry.split}",
            image_id=picture.image_id,
            file_name=picture.file_name,
            width=picture.width,
            height=picture.height,
            ref_id=ref_id,
            ann_id=ref_id,
            category=category,
            sentence_id=sentence_id,
            text=entry.text,
            bbox_xyxy=entry.box,
        )
