"""Read datasets in the official format: instances.json and a pickle of referred objects."""

import contextlib
import io
import json
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

from pycocotools.coco import COCO
from pydantic import BaseModel, Field, ValidationError

from ...common.errors import DataError
from ...common.problems import Problems, explain
from ...index.box_format import corners
from ...index.checks import fit_box
from ...index.table import Box, Expression, Labels, Objects, Outline, full_split_name
from .checking import Found, check_datasets
from .counts import OFFICIAL_COUNTS
from .layout import INSTANCES, LAYOUTS, annotation_number
from .pickles import load_plain_pickle

Id = Annotated[int, Field(ge=0, lt=2**63)]
Side = Annotated[int, Field(gt=0, lt=2**31)]


class _Sentence(BaseModel):
    sent_id: Id
    sent: str


class _Ref(BaseModel):
    ref_id: Id
    ann_id: Id | str
    image_id: Id
    split: Annotated[str, Field(pattern=r"^(train|val|test[A-Z]?)$")]
    sentences: list[_Sentence]


class _Image(BaseModel):
    file_name: str
    width: Side
    height: Side


class _Object(BaseModel):
    image_id: Id
    category_id: int | None = None
    bbox: Box


def read_labels(folder: Path, datasets: list[str], from_official_files: list[str]) -> Labels:
    """The checked expressions of all datasets. Official files must have the published counts."""
    problems = Problems()
    shapes: dict[tuple[str, int], Any] = {}  # by dataset and ref_id
    found = [
        Found(
            dataset,
            _read_dataset(folder, dataset, problems, shapes),
            OFFICIAL_COUNTS.get(dataset),
            _place,
            from_official_files=dataset in from_official_files,
            tolerant=dataset == "referit",
        )
        for dataset in datasets
    ]
    labels = check_datasets(found, problems)
    return labels._replace(
        outlines=lambda: {
            (row.dataset, row.ref_id, row.bbox_xyxy): Outline(shape)
            for row in labels.expressions
            if row.bbox_xyxy and (shape := shapes.get((row.dataset, row.ref_id)))
        }
    )


def read_objects(folder: Path, labels: Labels) -> dict[int, Objects]:
    """All of COCO's objects on the training photos, less the classes that have a crowd there."""
    photos = {row.image_id: row for row in labels.expressions if row.split == "train"}
    for row in (row for row in labels.expressions if row.split != "train"):
        photos.pop(row.image_id, None)
    objects = {}
    for dataset in sorted({row.dataset for row in photos.values()}):
        coco = _load_instances(folder, f"{LAYOUTS[dataset].folder}/{INSTANCES}", set())
        for row in (row for row in photos.values() if row.dataset == dataset):
            boxes, spoilt = defaultdict(list), {"unknown"}
            for each in coco.imgToAnns[row.image_id]:
                name = coco.cats.get(each.get("category_id"), {}).get("name") or "unknown"
                try:
                    box = fit_box(corners(each["bbox"], "xywh"), row.width, row.height)[0]
                    boxes[name].append(box)
                except DataError:
                    spoilt.add(name)
                if each.get("iscrowd"):
                    spoilt.add(name)
            whole = {name: own for name, own in boxes.items() if name not in spoilt}
            objects[row.image_id] = Objects(whole, exhaustive=True)
    return objects


def _place(row: Expression) -> str:
    layout = LAYOUTS[row.dataset]
    ids = f"ref_id {row.ref_id}, ann_id {row.ann_id}, sent_id {row.sentence_id}"
    return f"{layout.folder}/{layout.refs}, {ids}"


def _read_dataset(
    folder: Path, dataset: str, problems: Problems, shapes: dict[tuple[str, int], Any]
) -> list[Expression]:
    """Every expression as the files give it, with its box not yet checked or clipped.

    Each object's segmentation is added to `shapes`.
    """
    layout = LAYOUTS[dataset]
    name = f"{layout.folder}/{layout.refs}"
    entries = load_plain_pickle((folder / name).read_bytes(), name)
    if not isinstance(entries, list) or not entries:
        raise DataError(f"{name} does not hold a list of referred objects")
    referred = {str(entry.get("ann_id")) for entry in entries if isinstance(entry, dict)}
    coco = _load_instances(folder, f"{layout.folder}/{INSTANCES}", referred)
    rows: list[Expression] = []
    ref_ids: set[int] = set()
    sentence_ids: set[int] = set()
    for number, entry in enumerate(entries, 1):
        try:
            ref = _Ref.model_validate(entry)
            _claim(ref_ids, ref.ref_id, "ref_id")
            for sentence in ref.sentences:
                _claim(sentence_ids, sentence.sent_id, "sent_id")
            rows.extend(_expressions(ref, coco, dataset))
            shapes[dataset, ref.ref_id] = coco.anns[ref.ann_id].get("segmentation")
        except ValidationError as error:
            problems.add(f"{name}, entry {number}: {explain(error)}")
        except DataError as error:
            problems.add(f"{name}, entry {number}: {error}")
    return rows


def _claim(taken: set[int], value: int, field: str) -> None:
    if value in taken:
        raise DataError(f"{field} {value} is used twice")
    taken.add(value)


def _load_instances(folder: Path, name: str, referred: set[str]) -> COCO:
    def compact(entry: dict[str, Any]) -> dict[str, Any]:
        """Polygons are most of the file's memory, and most are of objects that nobody names."""
        shape = entry.pop("segmentation", None)
        if shape and str(entry.get("id")) in referred:
            entry["segmentation"] = shape
            with contextlib.suppress(TypeError, OverflowError):  # an RLE, or a fault to count later
                entry["segmentation"] = [array("d", polygon) for polygon in shape]
        return entry

    coco = COCO()
    try:
        coco.dataset = json.loads((folder / name).read_bytes(), object_hook=compact)
        with contextlib.redirect_stdout(io.StringIO()):
            coco.createIndex()
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not valid JSON: {error}") from error
    except (KeyError, TypeError) as error:
        raise DataError(f"{name} is not in COCO's layout ({error!r})") from error
    if not coco.anns or not coco.imgs:
        raise DataError(f"{name} is not in COCO's layout: it needs images and annotations")
    return coco


def _expressions(ref: _Ref, coco: COCO, dataset: str) -> Iterator[Expression]:
    # The pickle's file_name has a suffix that no COCO file has, so the join is on ids.
    if ref.ann_id not in coco.anns:
        raise DataError(f"ann_id {ref.ann_id} is not in {INSTANCES}")
    if ref.image_id not in coco.imgs:
        raise DataError(f"image_id {ref.image_id} is not in {INSTANCES}")
    try:
        target = _Object.model_validate(coco.anns[ref.ann_id])
        image = _Image.model_validate(coco.imgs[ref.image_id])
    except ValidationError as error:
        raise DataError(f"ann_id {ref.ann_id} in {INSTANCES}: {explain(error)}") from error
    if target.image_id != ref.image_id:
        raise DataError(f"ann_id {ref.ann_id} is on image {target.image_id}, not {ref.image_id}")
    category = str(coco.cats.get(target.category_id, {}).get("name") or "unknown")
    x, y, w, h = target.bbox
    ann_id = ref.ann_id if isinstance(ref.ann_id, int) else annotation_number(ref.ann_id)
    # Shards publish the name, so a path on somebody's machine is cut to its last part.
    path = PureWindowsPath(image.file_name)
    file_name = path.name if path.anchor else image.file_name
    for sentence in ref.sentences:
        yield Expression(
            dataset=dataset,
            split=full_split_name(dataset, ref.split),
            image_id=ref.image_id,
            file_name=file_name,
            width=image.width,
            height=image.height,
            ref_id=ref.ref_id,
            ann_id=ref.ref_id if ann_id is None else ann_id,
            category=category,
            sentence_id=sentence.sent_id,
            text=sentence.sent,
            bbox_xyxy=(x, y, x + w, y + h),
        )
