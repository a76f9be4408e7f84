"""Check a source's rows against their pictures, split them, and turn them into expressions."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from ..common.data_config import DataConfig
from ..common.errors import DataError
from ..common.files import FileSet
from ..common.problems import Problems
from ..common.workers import LOCAL, Workers
from .assigning import assign_splits
from .backgrounds import with_absences
from .box_format import with_corners
from .checks import check_phrase
from .classes import study_classes
from .conventions import Drawn, check_conventions, check_numbers, is_backwards, upright_box
from .entries import Entry, contradictions, join_entries
from .pictures import Picture, measure_pictures
from .rows import BadRow, Row
from .splits import split_name
from .table import Expression, Labels, Outline, Part
from .units import FULL_SIDE


def labels_from_rows(
    given: Iterable[Row | BadRow], files: FileSet, data: DataConfig, workers: Workers = LOCAL
) -> Labels:
    entries = _checked_entries(given, files, data, workers)
    entries, copy_of, fingerprints = assign_splits(entries, files, data.seed, workers.reuse)
    classes, objects = study_classes(entries, data.exhaustive)
    if data.generated and not classes:
        raise DataError("data.generated is true, but the phrases are not class names to start from")
    described = data.generated is not False
    expressions = list(join_entries(entries, data.source))
    return Labels(
        expressions,
        clipped_boxes=len({(e.picture.image_id, e.box) for e in entries if e.clipped}),
        reversed_boxes=len({(e.picture.image_id, e.box) for e in entries if e.backwards}),
        copy_of=copy_of,
        fingerprints=fingerprints,
        objects={key: each._replace(described=described) for key, each in objects.items()},
        classes=classes,
        outlines=lambda: _outlines(entries, expressions, data),
    )


def _checked_entries(
    given: Iterable[Row | BadRow], files: FileSet, data: DataConfig, workers: Workers
) -> list[Entry]:
    rows = [_completed(row, number, data.source) for number, row in enumerate(given, 1)]
    if not rows:
        raise DataError(f"data.source {data.source} found no rows in its annotations")
    names = (row.image for row in rows if isinstance(row, Row) and row.image)
    pictures = measure_pictures(files, names, workers)
    rows = with_corners(with_absences(rows, pictures), pictures, data)
    readable = [row for row in rows if isinstance(row, Row)]
    has_splits = any(row.split for row in readable)
    check_conventions(list(_drawn(readable, pictures)), data)

    problems = Problems()
    entries = []
    for row in rows:
        faults: list[str] = []
        if isinstance(row, BadRow):
            faults.append(row.fault)
        elif entry := _check_row(row, pictures, has_splits, data, faults):
            entries.append(entry)
        for fault in faults:
            problems.add(f"{row.file}, {row.place}: {fault}")
    for fault in (*_divided_groups(entries), *contradictions(entries)):
        problems.add(fault)
    problems.raise_any()
    if not entries:
        raise DataError("no picture of the labels has a box")
    return entries


def _outlines(
    entries: list[Entry], expressions: list[Expression], data: DataConfig
) -> dict[Part, Outline]:
    drawn = {
        (entry.picture.image_id, entry.box): Outline(
            entry.row.outline.spilled.load(),
            FULL_SIDE.get(entry.row.unit or data.box_unit or "pixels"),
            entry.picture.orientation if data.box_frame == "stored" else 1,
        )
        for entry in entries
        if entry.row.outline
    }
    return {
        (each.dataset, each.ref_id, box): drawn[each.image_id, box]
        for each in expressions
        for box in each.boxes_xyxy or [each.bbox_xyxy]
        if box and (each.image_id, box) in drawn
    }


def _completed(row: Row | BadRow, number: int, source: str) -> Row | BadRow:
    """A source may give its numbers as a list or an array."""
    if not (row.place and row.file):
        row = row._replace(place=row.place or f"row {number}", file=row.file or source)
    if isinstance(row, BadRow) or row.box is None or isinstance(row.box, str):
        return row
    if type(row.box) is not tuple or set(map(type, row.box)) != {float}:
        x1, y1, x2, y2 = map(float, row.box)
        row = row._replace(box=(x1, y1, x2, y2))
    if row.size is None or type(row.size) is tuple:
        return row  # and not a copy, of which there may be millions
    return row._replace(size=(row.size[0], row.size[1]))


def _drawn(rows: list[Row], pictures: dict[str, Picture | str]) -> Iterator[Drawn]:
    """The rows whose box and picture can be read; the others are reported later."""
    for row in rows:
        picture = pictures.get(row.image)
        if isinstance(picture, Picture) and isinstance(row.box, tuple):
            with suppress(DataError):
                check_numbers(row.box)
                yield Drawn(row, row.box, picture)


@contextmanager
def _collecting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        faults.append(str(error))


def _check_row(
    row: Row,
    pictures: dict[str, Picture | str],
    has_splits: bool,
    data: DataConfig,
    faults: list[str],
) -> Entry | None:
    """Each part is checked even when another has failed, so that one run finds every fault."""
    picture = pictures[row.image] if row.image else "it names no image"
    if isinstance(picture, str):
        faults.append(picture)
    with _collecting(faults):
        check_phrase(row.text, row.category)
    split, box, clipped, backwards = None, None, False, False
    if has_splits and not row.split:
        faults.append("the split is empty, though others are not; write train, val or test")
    with _collecting(faults):
        split = split_name(row.split) if row.split else None
    with _collecting(faults):
        if isinstance(row.box, str):
            raise DataError(row.box)
        if row.box is not None:
            check_numbers(row.box)
            backwards = is_backwards(row.box)
            if isinstance(picture, Picture):
                box, clipped = upright_box(Drawn(row, row.box, picture), data)
    if faults or isinstance(picture, str):
        return None
    group = row.group.casefold() if row.group else None
    return Entry(row, picture, box, clipped, backwards, split, group)


def _divided_groups(entries: list[Entry]) -> Iterator[str]:
    """A group that is both trained on and held out leaks, and only its owner can choose a side."""
    first: dict[tuple[str, bool], Entry] = {}
    for entry in entries:
        if entry.group is not None and entry.split is not None:
            first.setdefault((entry.group, entry.split == "train"), entry)
    for (group, is_train), entry in first.items():
        if not is_train and (other := first.get((group, True))):
            yield (
                f"{entry.row.file}, {entry.row.place}: the group {group!r} is in {entry.split} "
                f"here and in train in {other.row.place}; give it one split, or remove the "
                "group column"
            )
