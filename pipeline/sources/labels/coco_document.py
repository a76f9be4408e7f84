"""COCO JSON as a checked document, and the box of each of its annotations."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pycocotools import mask as coco_mask
from pydantic import AliasChoices, Field

from ...common.errors import DataError
from ...common.spill import Spill, Spilled
from ...index.box_format import corners
from ...index.rows import Row
from ...index.table import Box, Outline, box_around
from .captions import Spans
from .documents import Entry, checked, open_text, read_json
from .fields import split_in
from .json_stream import JsonStream

NO_TARGET = "-1"  # the id and the category of gRefCOCO's placeholder for an absence


class Absence(Entry):
    text: str
    category: str = ""


class Image(Entry):
    id: str
    file_name: str = Field(validation_alias=AliasChoices("file_name", "coco_url"))
    width: float | None = None
    height: float | None = None
    split: str | None = None
    caption: str | None = None
    dataset_name: str = ""
    # LVIS's lists of what is known to be absent, and of what may not all be boxed.
    neg_category_ids: tuple[str, ...] = ()
    not_exhaustive_category_ids: tuple[str, ...] | None = None
    absent: tuple[Absence, ...] = ()  # as `tobvg shards export` writes them

    def row(self) -> Row:
        size = (self.width, self.height) if self.width and self.height else None
        split, place = self.split or split_in(self.extras), f"image {self.id}"
        return Row(self.file_name, "", None, split, unit="pixels", size=size, place=place)


class Annotation(Entry):
    id: str | None = None
    image_id: str
    category_id: str | None = None
    bbox: list[float] | None = None
    bboxes: list[Box] | None = None  # in our export, the several boxes that `bbox` encloses
    segmentation: Any = None
    segmentations: list[Any] | None = None  # likewise, one for each of `bboxes`
    area: Any = None
    iscrowd: bool | int | None = None
    ignore: Any = None
    attributes: Any = None  # where CVAT keeps a box's text and rotation
    tokens_positive: Spans | None = None

    def fields(self) -> dict[str, Any]:
        return self.extras | (self.attributes if isinstance(self.attributes, dict) else {})

    def is_crowd(self) -> bool:
        """CVAT sets iscrowd on each mask and ellipse, only because it writes them as RLE."""
        is_cvats_mask = isinstance(self.segmentation, dict) and "occluded" in self.fields()
        return (self.iscrowd or 0) > 0 and not is_cvats_mask

    def rows(self, row: Row) -> Iterator[Row]:
        """`row` with each of its boxes, and that box's outline."""
        shapes = iter((self.segmentations or ()) if self.bboxes else [self.segmentation])
        for box in self._boxes():
            shape = next(shapes, None)
            yield row._replace(box=box, outline=Outline(shape) if shape else None)

    def _boxes(self) -> list[Box | str]:
        if self.bbox and len(self.bbox) == 4:
            x, y, w, h = self.bbox
            return [corners(box, "xywh") for box in self.bboxes or [(x, y, w, h)]]
        outline = None if self.bbox else self.segmentation
        with suppress(Exception):  # pycocotools raises plain ones
            if isinstance(outline, dict):
                is_packed = isinstance(outline["counts"], str)
                rle = outline if is_packed else coco_mask.frPyObjects(outline, *outline["size"])
                return [corners(coco_mask.toBbox(rle).tolist(), "xywh")]
            numbers = [float(number) for polygon in outline or () for number in polygon]
            return [box_around(zip(numbers[::2], numbers[1::2], strict=True))]
        return ["it has no bbox of four numbers"]


class Category(Entry):
    id: str
    name: str
    supercategory: Any = None


class Head(Entry):
    """A document whose two long lists have been taken out."""

    info: Any = None
    images: list[Any]
    annotations: list[Any]
    categories: tuple[Category, ...] = ()


class Document:
    """Its images and annotations wait on disk, and are read back for one picture at a time."""

    def __init__(self, path: Path) -> None:
        self.images: dict[str, Spilled] = {}
        self.annotations: dict[str, list[Spilled]] = defaultdict(list)  # by their image's id
        self._name, self._spill = path.name, Spill()
        self._fault = f"{path.name} is not whole COCO JSON"
        try:
            content = self._read(path)
        except DataError:
            raise
        except (ValueError, RecursionError):
            content = read_json(path)  # which says where it is damaged, if it is an object
        head = checked(Head, content, self._fault)
        self.info, self.categories, self.names = head.info, head.categories, dict[str, str]()
        for each in head.categories:
            if self.names.setdefault(each.id, each.name) != each.name:
                self._refuse_twice("categories", each.id)

    def picture(self, image_id: str) -> tuple[Image, list[Annotation]]:
        own = (each.load() for each in self.annotations.get(image_id, ()))
        image = Image.model_validate(self.images[image_id].load())
        return image, list(map(Annotation.model_validate, own))

    def _read(self, path: Path) -> dict[str, Any]:
        head, lists = {}, {"images": self._add_image, "annotations": self._add_annotation}
        with open_text(path) as file:
            stream = JsonStream(file)
            for key in stream.keys():  # noqa: SIM118
                is_long = key in lists and stream.next_mark() == "["
                head[key] = [] if is_long else stream.value()
                for number, item in enumerate(stream.items() if is_long else ()):
                    lists[key](item, f"{key}.{number}")
        return head

    def _add_image(self, item: Any, place: str) -> None:
        image = checked(Image, item, self._fault, place)
        if image.id in self.images and self.picture(image.id)[0].file_name != image.file_name:
            self._refuse_twice("images", image.id)
        self.images[image.id] = self._spill.put(item)

    def _add_annotation(self, item: Any, place: str) -> None:
        annotation = checked(Annotation, item, self._fault, place)
        self.annotations[annotation.image_id].append(self._spill.put(item))

    def _refuse_twice(self, key: str, number: str) -> None:
        raise DataError(
            f"{self._name}: two {key} have the id {number}, as happens when files are "
            "joined; number them afresh"
        )
