"""COCO JSON, with each phrase on its box, in MDETR's captions, or as a category's name."""

from collections.abc import Iterator
from pathlib import Path

from ...index.rows import BadRow, Row
from ..labels.captions import Caption, are_descriptions, caption_phrases
from ..labels.coco_document import NO_TARGET, Annotation, Document, Image
from ..labels.documents import contains
from ..labels.fields import described
from ..labels.notes import CROWDS, IGNORED, NO_BOX, Found, LeftOut
from ..labels.shapes import turned_by_cvat

NAME = "COCO JSON"
SUFFIXES = (".json",)
CATEGORIES_AS_PHRASES = True

PRELABELS = "Model-labelled by tobvg predict"


def recognises(path: Path) -> bool:
    return contains(path, r"^ \{", r'"images" : \[', r'"annotations" : \[')


def rows(path: Path) -> Iterator[Found]:
    document = Document(path)
    names, background = document.names, _roboflows_classes(document)
    for image_id in sorted(document.annotations.keys() - document.images.keys()):
        yield BadRow("a box is on it, but it is not among the images", f"image {image_id}")
    captions: dict[str, Caption] = {}
    is_models, is_federated = PRELABELS in str(document.info), False
    for image, annotations in map(document.picture, document.images):
        if image.caption or image.dataset_name or any(each.tokens_positive for each in annotations):
            captions[image.id] = _caption(image, annotations)
        is_models |= any("score" in each.extras for each in annotations)
        is_federated |= (
            bool(image.neg_category_ids) or image.not_exhaustive_category_ids is not None
        )
    # Only in MDETR's layout is a caption a query, so that one with no box is an absence.
    has_spans = any(spans for each in captions.values() for _, spans in each.marks)
    are_queries = has_spans and not are_descriptions(list(captions.values()))
    phrases_of = dict(zip(captions, caption_phrases(list(captions.values())), strict=True))
    for image, annotations in map(document.picture, document.images):
        in_caption = phrases_of.get(image.id) or [[] for _ in annotations]
        has_unboxed = any(each.is_crowd() or each.ignore for each in annotations)
        picture = image.row()._replace(exhaustive=not (is_models or is_federated or has_unboxed))
        boxed = {each.category_id for each in annotations}
        found: list[Found] = [
            picture._replace(text=e.text, category=e.category) for e in image.absent
        ]
        # Our earlier pre-labels put the model's misses here, and had no list of LVIS's other kind.
        are_misses = is_models and image.not_exhaustive_category_ids is None
        for name in (names[n] for n in image.neg_category_ids if n in names and n not in boxed):
            miss = LeftOut("phrases that a model did not find, which may yet be there")
            found.append(miss if are_misses else picture._replace(text=name, category=name))
        caption = (image.caption or "").strip()
        if caption and (boxed == {NO_TARGET} or (are_queries and not boxed)):
            found.append(picture._replace(text=caption))
        # A caption with no spans cannot refer to things of several categories at once.
        whole = [caption] if caption and len(boxed) == 1 else []
        for each, phrases in zip(annotations, in_caption, strict=True):
            row = picture._replace(category=names.get(each.category_id or "", ""))
            found += _box_rows(each, whole if each.tokens_positive is None else phrases, row)
        yield from found or [
            NO_BOX if background is None else picture._replace(background=background)
        ]


def _caption(image: Image, annotations: list[Annotation]) -> Caption:
    marks = [(each.bbox, each.tokens_positive or ()) for each in annotations]
    return Caption(image.file_name, image.caption or "", marks, image.dataset_name)


def _box_rows(annotation: Annotation, in_caption: list[str], row: Row) -> Iterator[Found]:
    if annotation.is_crowd() or annotation.ignore:
        yield CROWDS if annotation.is_crowd() else IGNORED
    elif annotation.category_id != NO_TARGET:
        fields, place = annotation.fields(), annotation.id and f"annotation {annotation.id}"
        for boxed in annotation.rows(row._replace(place=place or row.place)):
            # The bbox of an outline is around it as it lies.
            turned = boxed if annotation.segmentation else turned_by_cvat(boxed, fields)
            yield from described(turned, fields, in_caption)


def _roboflows_classes(document: Document) -> tuple[str, ...] | None:
    """None for other writers, who also list pictures that nobody has labelled yet.

    Roboflow's first category, under the supercategory none, is only a name for all the others.
    """
    parents = {str(each.supercategory) for each in document.categories}
    roots = [e for e in document.categories if e.supercategory == "none" and e.name in parents]
    if not roots and "roboflow" not in str(document.info).lower():
        return None
    return tuple(each.name for each in document.categories if each.supercategory != "none")
