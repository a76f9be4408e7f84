"""gRefCOCO's own files: a list of expressions, each with the ids of its boxes in instances.json."""

from collections.abc import Iterator
from pathlib import Path

from ...common.errors import DataError
from ...index.rows import BadRow
from ..labels.coco_document import NO_TARGET, Document
from ..labels.documents import Entry, checked, contains, read_json
from ..labels.fields import sentences_in
from ..labels.notes import CROWDS, Found

NAME = "gRefCOCO"
SUFFIXES = (".json",)
CATEGORIES_AS_PHRASES = True
READS_BESIDE = "instances.json"


class Ref(Entry):
    image_id: str
    ann_id: str | list[str]
    split: str | None = None
    no_target: bool = False


class Refs(Entry):
    refs: list[Ref]


def recognises(path: Path) -> bool:
    keys = ('"ref_id"', '"ann_id"', r'"sentences" : \[')
    return contains(path, r"^ \[", *keys) and not contains(path, '"bbox"')


def rows(path: Path) -> Iterator[Found]:
    if not path.with_name(READS_BESIDE).is_file():
        raise DataError(
            f"the boxes of {path.name} are in {READS_BESIDE}; set data.annotations to a folder "
            "that holds both"
        )
    refs = checked(Refs, {"refs": read_json(path)}, f"{path.name} is not whole").refs
    document = Document(path.with_name(READS_BESIDE))
    for number, ref in enumerate(refs, 1):
        place, listed = (
            f"entry {number}",
            [ref.ann_id] if isinstance(ref.ann_id, str) else ref.ann_id,
        )
        keys = [each for each in listed if each != NO_TARGET and not ref.no_target]
        image, own = (
            document.picture(ref.image_id) if ref.image_id in document.images else (None, [])
        )
        annotations = {each.id: each for each in own}
        if image is None or not all(key in annotations for key in keys):
            yield BadRow(f"its image_id or ann_id is not in {READS_BESIDE}", place)
            continue
        picture = image.row()._replace(split=ref.split, place=place)
        targets = [] if keys else [picture]
        for each in map(annotations.__getitem__, keys):
            if each.is_crowd():
                yield CROWDS
                continue
            name = document.names.get(each.category_id or "", "")
            targets += each.rows(picture._replace(category=name))
        for text in sentences_in(ref.extras) or [""]:
            yield from (row._replace(text=text) for row in targets)
