"""Join checked rows into objects and expressions."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .pictures import Picture
from .rows import Row
from .table import NO_OBJECT, Box, Expression, enclosing_box, full_split_name


class Entry(NamedTuple):
    """A row that has passed its checks."""

    row: Row
    picture: Picture
    box: Box | None
    clipped: bool
    backwards: bool
    split: str | None
    group: str | None

    @property
    def question(self) -> tuple[int, str, str | None]:
        """Equal for rows that ask the same of one picture, letter case and spacing aside."""
        return self.picture.image_id, " ".join(self.row.text.casefold().split()), self.split


def contradictions(entries: list[Entry]) -> Iterator[str]:
    denied = {entry.picture.image_id for entry in entries if entry.box is None}
    boxed = {e.question: e.row for e in reversed(entries) if e.box and e.picture.image_id in denied}
    for entry in entries:
        if entry.box is None and (other := boxed.get(entry.question)):
            yield (
                f"{entry.row.file}, {entry.row.place}: it has no box, which says that "
                f"{entry.row.text[:60]!r} is not in {entry.row.image}, but {other.place} gives "
                "it one; remove either row"
            )


def join_entries(entries: list[Entry], dataset: str) -> Iterator[Expression]:
    """Picture by picture, in the order in which they are first named.

    Ids count up from the picture's own, so that a changed row renumbers no other picture's.
    """
    on_picture = defaultdict(list)
    for entry in entries:
        on_picture[entry.picture.image_id].append(entry)
    first_ids, free = {}, 0
    for image_id in sorted(on_picture):
        first_ids[image_id] = max(image_id, free)
        free = first_ids[image_id] + len(on_picture[image_id])
    for image_id, own in on_picture.items():
        yield from _join_picture(own, dataset, first_ids[image_id])


def _join_picture(entries: list[Entry], dataset: str, first_id: int) -> Iterator[Expression]:
    """Rows with one question and different boxes are one expression, in the first one's place.

    Expressions with the same boxes and split describe one object.
    """
    boxes_of: dict[tuple[int, str, str | None], set[Box]] = {}
    for entry in entries:
        if entry.box:
            boxes_of.setdefault(entry.question, set()).add(entry.box)
    joined, picture = set(), entries[0].picture
    objects: dict[tuple[tuple[Box, ...], str | None], tuple[int, str]] = {}
    for sentence_id, entry in enumerate(entries, first_id):
        question = entry.question
        if question in joined:
            continue
        boxes = tuple(sorted(boxes_of.get(question, ())))
        if len(boxes) > 1:
            joined.add(question)
        ref_id, category = NO_OBJECT, entry.row.category
        if boxes:
            ref_id, category = objects.setdefault((boxes, entry.split), (sentence_id, category))
        yield Expression(
            dataset=dataset,
            split=full_split_name(dataset, str(entry.split)),
            image_id=picture.image_id,
            file_name=picture.file_name,
            width=picture.width,
            height=picture.height,
            ref_id=ref_id,
            ann_id=ref_id,
            category=category,
            sentence_id=sentence_id,
            text=entry.row.text,
            bbox_xyxy=enclosing_box(boxes) if boxes else None,
            boxes_xyxy=boxes if len(boxes) > 1 else None,
        )
