"""An object's outline as its labels give it, and the mask that is painted from it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from ..common.errors import DataError
from ..common.masks import decode_mask, decode_untrusted, encode_mask, within_box
from ..common.progress import progress
from .table import Box, Expression, Outline, Part


def with_masks(rows: list[Expression], outlines: Mapping[Part, Outline]) -> list[Expression]:
    """An object gets masks if each of its boxes has a sound outline. The rest are counted."""
    objects = {(row.dataset, row.ref_id): row for row in rows if row.bbox_xyxy}
    masks, notes, examples = {}, Counter[str](), dict[str, str]()
    for key, row in progress(objects.items(), total=len(objects), label="masks", unit="objects"):
        assert row.bbox_xyxy
        boxes = row.boxes_xyxy or [row.bbox_xyxy]
        try:
            painted = [_mask(outlines.get((*key, box)), box, row) for box in boxes]
            masks[key], clipped = zip(*painted, strict=True)
            note = "have their mask clipped to their box" if any(clipped) else ""
        except DataError as error:
            note = f"have no mask, because {error}"
        notes[note] += 1
        examples.setdefault(note, f"{row.text[:40]!r} in {row.file_name}")
    lines = [
        f"{n:,} objects {note}, such as {examples[note]}." for note, n in notes.items() if note
    ]
    if not masks:
        advice = "Run: tobvg preset --set shards.masks=false"
        raise DataError(" ".join(["shards.masks is true, but", *lines, advice]))
    print(f"{len(masks):,} of {len(objects):,} objects have a mask.", *lines, sep="\n")
    return [row._replace(masks=masks.get((row.dataset, row.ref_id))) for row in rows]


def _mask(outline: Outline | None, box: Box, row: Expression) -> tuple[str, bool]:
    """Its RLE's counts, and whether it was clipped: a crop keeps only the box whole."""
    if outline is None:
        raise DataError("the labels give no polygon or RLE")
    try:
        pixels = _paint(outline, row.width, row.height)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise DataError("the outline is damaged or is for a picture of another size") from error
    inside = within_box(pixels, box)
    kept, painted = np.count_nonzero(inside), np.count_nonzero(pixels)
    if 2 * kept <= painted:
        raise DataError("the outline is empty or lies mostly outside the box")
    return encode_mask(inside)["counts"], bool(kept < painted)


def _paint(outline: Outline, width: int, height: int) -> np.ndarray:
    turn, parts = outline.orientation, outline.spilled.load()
    if turn >= 5:
        width, height = height, width
    pixels = np.zeros((height, width), np.uint8, order="F")
    for part in [parts] if isinstance(parts, dict) else parts:
        if isinstance(part, dict):
            pixels |= _paint_rle(part, width, height)
        elif len(points := np.asarray(part, np.float64).reshape(-1, 2)) > 2:
            sides = np.array([width, height])
            points = points * sides / outline.full_side if outline.full_side else points
            if not (abs(points) < 10 * sides).all():  # pycocotools walks each edge in memory
                raise ValueError
            pixels |= decode_mask(
                coco_mask.frPyObjects([points.ravel().tolist()], height, width)[0]
            )
    pixels = pixels[:: -1 if turn in (3, 4, 6, 7) else 1, :: -1 if turn in (2, 3, 7, 8) else 1]
    return pixels.T if turn >= 5 else pixels


def _paint_rle(rle: dict[str, Any], width: int, height: int) -> np.ndarray:
    if isinstance(runs := rle["counts"], str):
        return decode_untrusted(rle, width, height)
    if list(rle["size"]) != [height, width] or sum(runs) != width * height or min(runs) < 0:
        raise ValueError
    return decode_mask(coco_mask.frPyObjects(rle, height, width))
