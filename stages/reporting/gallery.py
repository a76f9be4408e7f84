"""The gallery's data: every prediction as a short row, and each picture once, small."""

import base64
import io
import math
import random
from collections.abc import Sequence
from typing import Any

from PIL import Image

from pipeline.common.progress import progress
from stages.reporting.results import Photos, Split
from stages.scoring.metrics import SIZES, size_classes

MOST_PICTURES = 8000  # the three datasets together hold out fewer
# Past this many pictures the thumbnails shrink, so that their pixels add up to no more.
FULL_SIZE_PICTURES, LARGEST_SIDE, SMALLEST_SIDE = 800, 320, 112


def gallery_data(splits: Sequence[Split], photos: Photos) -> dict[str, Any]:
    ids = sorted({line["image_id"] for split in splits for line in split.lines})
    shown = random.Random(0).sample(ids, min(len(ids), MOST_PICTURES))
    places = {image_id: place for place, image_id in enumerate(shown)}
    rows = []
    for number, split in enumerate(splits):
        for line in split.lines:
            if line["image_id"] in places:
                size = line["image_size"] * 2
                true, found = (
                    [round(1000 * edge / side) for edge, side in zip(line[key], size, strict=True)]
                    for key in ("true_xyxy", "bbox_xyxy")
                )
                # Rounded up, so that the page's "above 0.5" agrees with the scores.
                iou = math.ceil(line["iou"] * 1000) / 1000
                place, size_class = places[line["image_id"]], int(size_classes(line["true_xyxy"]))
                rows.append([place, number, size_class, iou, line["text"], true, found])
    # Shuffled, so that the first page is a fair sample and not one picture's phrases.
    random.Random(0).shuffle(rows)
    side = thumbnail_side(len(shown))
    counted = progress(shown, total=len(shown), label="gallery", unit="pictures")
    return {
        "splits": [split.name for split in splits],
        "sizes": SIZES,
        "rows": rows,
        # An id is text here: JavaScript would round a long number.
        "pictures": [[str(n), *_thumbnail(photos.load(n)[0], side)] for n in counted],
        "pictures_left_out": len(ids) - len(shown),
    }


def thumbnail_side(pictures: int) -> int:
    share = min(1, FULL_SIZE_PICTURES / max(1, pictures))
    return max(SMALLEST_SIDE, round(LARGEST_SIDE * math.sqrt(share)))


def data_url(image: Image.Image, quality: int) -> str:
    file = io.BytesIO()
    image.save(file, "WEBP", quality=quality, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def _thumbnail(jpeg: bytes, side: int) -> tuple[int, int, str]:
    with Image.open(io.BytesIO(jpeg)) as image:
        image.thumbnail((side, side), reducing_gap=1.5)
        return image.width, image.height, data_url(image.convert("RGB"), 50)
