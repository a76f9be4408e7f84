"""Check a source's rows against their pictures, split them, and turn them into expressions."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from ..common.data_config import DataConfig
from ..common.errors import DataError
from ..common.files import FileSet
from ..common.pictures import decode_reduced
from ..common.problems import Problems
from .checks import check_phrase
from .comparison import SIDE
from .conventions import Drawn, check_conventions, check_numbers, is_backwards, upright_box
from .copies import find_copies
from .pictures import Picture, measure_pictures
from .rows import BadRow, Row
from .splits import split_pictures
from .table import Box, Expression, Labels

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
    """A row that has passed its checks."""

    row: Row
    picture: Picture
    box: Box
    clipped: bool
    backwards: bool
    split: str | None
    group: str | None


def labels_from_rows(given: Iterable[Row | BadRow], files: FileSet, data: DataConfig) -> Labels:
    rows = [
        _with_tuples(row)._replace(place=row.place or f"row {number}", file=row.file or data.source)
        for number, row in enumerate(given, 1)
    ]
    if not rows:
        raise DataError(f"data.source {data.source} found no rows in its annotations")
    readable = [row for row in rows if isinstance(row, Row)]
    pictures = measure_pictures(files, (row.image for row in readable if row.image))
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
    for fault in _divided_groups(entries):
        problems.add(fault)
    problems.raise_any()

    distinct = list({entry.picture.image_id: entry.picture for entry in entries}.values())
    originals, fingerprints = _find_originals(distinct, files)
    if not has_splits:
        # Keyed by pixels, which an edit of metadata leaves alone, and by the earliest copy's,
        # which rows added below leave alone.
        keys = {i: int.from_bytes(first.fingerprint.digest) for i, first in originals.items()}
        splits = split_pictures(((keys[e.picture.image_id], e.group) for e in entries), data.seed)
        entries = [e._replace(split=splits[keys[e.picture.image_id]]) for e in entries]
    if all(entry.split == "train" for entry in entries):
        cause = (
            "every row's split is train"
            if has_splits
            else "there is one picture or group, copies aside"
        )
        print(f"Nothing is held out for scoring, because {cause}.")
    return Labels(
        list(_expressions(entries, data.source)),
        clipped_boxes=len({(e.picture.image_id, e.box) for e in entries if e.clipped}),
        reversed_boxes=len({(e.picture.image_id, e.box) for e in entries if e.backwards}),
        copy_of={i: first.image_id for i, first in originals.items() if first.image_id != i},
        fingerprints=fingerprints,
    )


def _with_tuples(row: Row | BadRow) -> Row | BadRow:
    """A source may give its numbers as a list or an array."""
    if isinstance(row, BadRow) or isinstance(row.box, str):
        return row
    x1, y1, x2, y2 = map(float, row.box)
    size = None if row.size is None else (row.size[0], row.size[1])
    return row._replace(box=(x1, y1, x2, y2), size=size)


def _drawn(rows: list[Row], pictures: dict[str, Picture | str]) -> Iterator[Drawn]:
    """The rows whose box and picture can be read; the others are reported later."""
    for row in rows:
        picture = pictures.get(row.image)
        if isinstance(picture, Picture) and not isinstance(row.box, str):
            with suppress(DataError):
                check_numbers(row.box)
                yield Drawn(row, row.box, picture)


def _find_originals(
    pictures: list[Picture], files: FileSet
) -> tuple[dict[int, Picture], dict[int, str]]:
    """By image_id: the earliest of each picture's copies, and its fingerprint."""

    def load(position: int) -> np.ndarray:
        name = pictures[position].file_name
        return np.asarray(decode_reduced(files.read(name), name, SIDE))

    lossless = {n: (each.width, each.height) for n, each in enumerate(pictures) if each.lossless}
    first, fingerprints = find_copies([each.fingerprint for each in pictures], load, lossless)
    ids = [picture.image_id for picture in pictures]
    return (
        {image_id: pictures[position] for image_id, position in zip(ids, first, strict=True)},
        dict(zip(ids, map(str, fingerprints), strict=True)),
    )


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
) -> _Entry | None:
    """Each part is checked even when another has failed, so that one run finds every fault."""
    picture = pictures[row.image] if row.image else "it names no image"
    if isinstance(picture, str):
        faults.append(picture)
    with _collecting(faults):
        check_phrase(row.text)
    split = SPLITS.get((row.split or "").lower())
    if has_splits and split is None:
        found = repr(row.split[:40]) if row.split else "empty, though others are not"
        faults.append(f"the split is {found}; write train, val or test")
    with _collecting(faults):
        if isinstance(row.box, str):
            raise DataError(row.box)
        check_numbers(row.box)
        if isinstance(picture, Picture):
            box, clipped = upright_box(Drawn(row, row.box, picture), data)
    if faults or isinstance(picture, str) or isinstance(row.box, str):
        return None
    group = row.group.casefold() if row.group else None
    return _Entry(row, picture, box, clipped, is_backwards(row.box), split, group)


def _divided_groups(entries: list[_Entry]) -> Iterator[str]:
    """A group that is both trained on and held out leaks, and only its owner can choose a side."""
    first: dict[tuple[str, bool], _Entry] = {}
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


def _expressions(entries: list[_Entry], dataset: str) -> Iterator[Expression]:
    """Rows with the same picture, box and split describe one object."""
    pictures: dict[int, Picture] = {}
    objects: dict[tuple[int, Box, str | None], tuple[int, str]] = {}
    for sentence_id, entry in enumerate(entries):
        picture = pictures.setdefault(entry.picture.image_id, entry.picture)
        key = (picture.image_id, entry.box, entry.split)
        ref_id, category = objects.setdefault(key, (len(objects), entry.row.category))
        yield Expression(
            dataset=dataset,
            split="train" if entry.split == "train" else f"{dataset}-{entry.split}",
            image_id=picture.image_id,
            file_name=picture.file_name,
            width=picture.width,
            height=picture.height,
            ref_id=ref_id,
            ann_id=ref_id,
            category=category,
            sentence_id=sentence_id,
            text=entry.row.text,
            bbox_xyxy=entry.box,
        )
