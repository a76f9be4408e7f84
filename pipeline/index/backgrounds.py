"""Turn each picture that the labels mark as showing nothing into an absence of every class."""

from collections.abc import Mapping, Sequence
from itertools import chain, cycle, islice

from .pictures import Picture
from .rows import RESERVED, BadRow, Row

# Each is a row of the index, and 1,000 classes on 10,000 pictures would be ten million.
MOST_ABSENCES = 100_000


def with_absences(
    rows: Sequence[Row | BadRow], pictures: Mapping[str, Picture | str]
) -> list[Row | BadRow]:
    marks = [row for row in rows if isinstance(row, Row) and row.background is not None]
    others = [row for row in rows if isinstance(row, BadRow) or row.background is None]
    boxed = [row for row in others if isinstance(row, Row) and row.box is not None]
    # Where the phrases are sentences, nobody was asked whether a class is there.
    classes = {row.text for row in boxed if row.text == row.category}
    if classes:
        classes = classes.union(*{row.background or () for row in marks}) - RESERVED
    ids = {name: each.image_id for name, each in pictures.items() if isinstance(each, Picture)}
    # A box on the same picture overrules the mark. A split with no box was never labelled.
    shown, splits = {ids.get(row.image) for row in boxed}, {row.split for row in boxed}
    empty = {
        (ids[row.image], row.split): row
        for row in marks
        if classes and row.image in ids and ids[row.image] not in shown and row.split in splits
    }
    if len(empty) < len(marks):
        cause = "are missing, repeated, boxed elsewhere or in a split with no box"
        print(
            f"Left out {len(marks) - len(empty):,} background pictures, "
            + (f"which {cause}." if classes else "because the phrases are not class names.")
        )
    if not empty:
        return others
    each = max(1, min(len(classes), MOST_ABSENCES // len(empty)))
    print(
        f"{len(empty):,} background pictures each give an absence of {each:,} of the "
        f"{len(classes):,} classes"
        + (f", in turn, to keep within {MOST_ABSENCES:,}." if each < len(classes) else ".")
    )
    names = cycle(sorted(classes))
    absences = {
        id(row): [
            row._replace(text=name, category=name, background=None) for name in islice(names, each)
        ]
        for row in empty.values()
    }
    # In their marks' places, so that pictures which are added later are still the last ones.
    kept = (
        [row] if isinstance(row, BadRow) or row.background is None else absences.pop(id(row), [])
        for row in rows
    )
    return list(chain.from_iterable(kept))
