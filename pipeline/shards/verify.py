"""Checking everything that a set of shards promises."""

import io
import math
import tarfile
from typing import Any

import numpy as np
from PIL import Image

from ..common.errors import DataError
from ..common.masks import decode_untrusted, mask_extent, mask_fields, masks_of, within_box
from ..common.pictures import reduced_size
from ..common.progress import progress
from .files import ListedFile, Root, locate
from .generated import with_generated
from .geometry import box_in_original
from .manifest import COUNTS, count_views, list_shards, read_manifest
from .stream import read_samples
from .targets import all_targets, true_boxes

PROBLEMS_SHOWN = 20
PIXEL_TOLERANCE = 1e-6

# Each phrase, as (dataset, sentence id), with the edges of its boxes and masks in the original.
Boxes = dict[tuple[str, int], list[float]]


def verify_shards(root: Root) -> dict[str, Any]:
    """Read every sample. Returns the manifest, or raises one error that names each bad shard."""
    manifest = read_manifest(root)
    max_side = manifest["recipe"].get("max_side")
    problems: list[str] = []
    for split, entry in manifest["splits"].items():
        original = None
        for view in range(count_views(manifest, split)):
            label = f"{split}, view {view}"
            shards = list_shards(manifest, split, view)
            boxes = _check_view(root, shards, entry["images"], max_side, label, problems)
            if view == 0:
                original = boxes
            elif boxes and original and not _same_boxes(boxes, original):
                problems.append(f"{label} does not hold the expressions and boxes of view 0.")
        for index in entry.get("indexes", ()):
            try:
                ListedFile(root, index).read()
            except DataError as error:
                problems.append(str(error))
    if len(problems) > PROBLEMS_SHOWN:
        problems[PROBLEMS_SHOWN:] = [f"... and {len(problems) - PROBLEMS_SHOWN} more."]
    if problems:
        raise DataError("\n  ".join(["The shards are damaged:", *problems]))
    return manifest


def _check_view(
    root: Root,
    shards: list[dict[str, Any]],
    images: int,
    max_side: int | None,
    label: str,
    problems: list[str],
) -> Boxes | None:
    """The view's boxes, or None once its faults have been added to `problems`."""
    known = len(problems)
    boxes: Boxes = {}
    pictures = set()
    for shard in progress(shards, total=len(shards), label=label, unit="shard"):
        try:
            for jpeg, record in read_samples(ListedFile(root, shard)):
                whole = with_generated(record)
                if fault := _find_fault(jpeg, whole, shard["view"], max_side):
                    place = locate(root, shard["path"])
                    raise DataError(f"{place}, picture {record['image_id']}: {fault}.")
                pictures.add(record["image_id"])
                for ref in all_targets(whole):
                    own = [*ref["boxes_xyxy"], *map(mask_extent, masks_of(ref))]
                    edges = [edge for box in own for edge in box_in_original(record, box)]
                    boxes.update({(ref["dataset"], s["id"]): edges for s in ref["sentences"]})
        except DataError as error:
            problems.append(str(error))
        except (KeyError, TypeError, ValueError, OSError, tarfile.TarError) as error:
            problems.append(f"{locate(root, shard['path'])} has a malformed sample: {error!r}")
    if len(problems) == known:
        units = ("expressions", "absences", *COUNTS)
        if len(boxes) != sum(shard.get(unit, 0) for shard in shards for unit in units):
            problems.append(f"{label} holds an expression more than once.")
        if len(pictures) != images:
            problems.append(f"{label} has {len(pictures)} pictures, not the manifest's {images}.")
    return boxes if len(problems) == known else None


def _find_fault(jpeg: bytes, record: dict[str, Any], view: int, max_side: int | None) -> str | None:
    width, height = record["width"], record["height"]
    picture = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    if picture.size != (width, height):
        return f"the JPEG is {picture.width} x {picture.height}, not {width} x {height}"
    picture.load()
    if record["view"] != view:
        return f"it says view {record['view']} in a shard of view {view}"
    left, top, right, bottom = record["window_xyxy"]
    full_width, full_height = record["original_size"]
    stored_width, stored_height = reduced_size(full_width, full_height, max_side)
    shown = (
        (right - left) * stored_width / full_width,
        (bottom - top) * stored_height / full_height,
    )
    inside = _fits(record["window_xyxy"], full_width, full_height)
    if not inside or math.dist(shown, (width, height)) > PIXEL_TOLERANCE:
        return "window_xyxy does not fit the picture"
    for ref in record["refs"]:
        x1, y1, x2, y2 = ref["bbox_xyxy"]
        if not _fits(ref["bbox_xyxy"], width, height):
            return f"the box of ref {ref['ref_id']} is empty or leaves the picture"
        if not math.isclose(
            ref["box_ratio"], (x2 - x1) * (y2 - y1) / (width * height), rel_tol=1e-6
        ):
            return f"the box_ratio of ref {ref['ref_id']} is not its box's share of the picture"
        if not ref["sentences"] or not all(s["text"].strip() for s in ref["sentences"]):
            return f"ref {ref['ref_id']} lacks a sentence"
        if "boxes_xyxy" in ref and not _encloses(ref["bbox_xyxy"], ref["boxes_xyxy"]):
            return f"the box of ref {ref['ref_id']} is not the one around its several boxes"
        if "mask" in ref and not _masks_fit(ref, width, height):
            return f"the mask of ref {ref['ref_id']} is empty or does not fit its box"
    if not all(absence["text"].strip() for absence in record.get("absent", ())):
        return "an absence lacks its text"
    return None


def _masks_fit(ref: dict[str, Any], width: int, height: int) -> bool:
    masks, margin = masks_of(ref), np.array([-1, -1, 1, 1]) * PIXEL_TOLERANCE
    for mask, box in zip(masks, true_boxes(ref), strict=True):
        pixels = decode_untrusted(mask, width, height)
        inside = within_box(pixels, (box + margin).clip(0).tolist())
        if not 0 < np.count_nonzero(inside) == np.count_nonzero(pixels):
            return False
    return mask_fields(masks)["mask"] == ref["mask"]


def _encloses(outer: list[float], boxes: list[list[float]]) -> bool:
    if len(boxes) < 2 or not all(_fits(box, math.inf, math.inf) for box in boxes):
        return False
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return math.dist(outer, (min(lefts), min(tops), max(rights), max(bottoms))) < PIXEL_TOLERANCE


def _fits(box: list[float], width: float, height: float) -> bool:
    x1, y1, x2, y2 = box
    return 0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height


def _same_boxes(boxes: Boxes, original: Boxes) -> bool:
    return boxes.keys() == original.keys() and all(
        len(edges) == len(original[key]) and math.dist(edges, original[key]) < PIXEL_TOLERANCE
        for key, edges in boxes.items()
    )
