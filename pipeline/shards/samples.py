"""Turns one picture, with its rows of the index, into the samples of its views."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..augment.views import Recipe, Record, augment_sample
from ..common.errors import DataError
from ..common.fingerprints import take_fingerprint
from ..common.jpeg import START_OF_IMAGE, strip_metadata
from ..common.masks import Mask, decode_mask, encode_mask, mask_fields, within_box
from ..common.memo import digest
from ..common.pictures import decode_picture, decode_reduced, is_plain_jpeg, reduced_size
from ..index.table import Objects
from ..photos.store import StoredPhoto
from .describing import generate
from .encoding import Encoding, original_encoding, view_encoding
from .generated import set_apart, with_generated
from .plan import seeded_generator
from .targets import true_boxes

LONGEST_JPEG_SIDE = 65_500
BOX_KEYS = ("bbox_xyxy", "boxes_xyxy")

Row = dict[str, Any]  # of the index, without its nulls
Sample = tuple[bytes, Record]


class Labelled(NamedTuple):
    """One picture, with all that the index says of it in one split."""

    rows: list[Row]
    photo: StoredPhoto
    objects: Objects | None


@dataclass(frozen=True)
class SampleMaker:
    recipe: Recipe
    seed: int
    max_side: int | None
    classes: Sequence[str]

    def key(self, picture: Labelled) -> bytes:
        """Of all that a picture's samples depend on, but for the code."""
        rows, photo, objects = picture
        classes = self.classes if objects and objects.exhaustive else ()
        settings = self.recipe, self.seed, self.max_side, classes
        return digest((settings, rows, photo.sha256, photo.fingerprint, objects))

    def make(self, picture: Labelled, views: Sequence[int]) -> dict[int, list[Sample]]:
        """The samples of each of these views. The picture is decoded once, or not at all."""
        rows, data = picture.rows, picture.photo.read()
        name, image_id = rows[0]["file_name"], rows[0]["image_id"]
        original = rows[0]["width"], rows[0]["height"]
        size = reduced_size(*original, self.max_side)
        if max(size) > LONGEST_JPEG_SIDE:
            raise DataError(f"{name} has a side over {LONGEST_JPEG_SIDE:,} pixels, JPEG's limit.")
        plain = strip_metadata(data) if size == original and is_plain_jpeg(data) else None
        if plain and not any(views):
            return {0: [(plain, self._record(picture))]}
        whole = np.asarray(decode_reduced(data, name, self.max_side))
        record = self._record(picture)

        def stored(pixels: np.ndarray, encoding: Encoding) -> bytes:
            return plain if plain and pixels is whole else encoding.encode(pixels)

        made = {}
        if 0 in views:
            made[0] = [(stored(whole, original_encoding(whole, size != original)), record)]
        if any(views):
            encoding = view_encoding(whole, self.max_side, data.startswith(START_OF_IMAGE))
            for view in filter(None, views):
                rng = seeded_generator(self.seed, "view", view, image_id)
                drawn = augment_sample(
                    whole, with_generated(record) | {"view": view}, self.recipe, rng
                )
                made[view] = [
                    (stored(pixels, encoding), set_apart(fields)) for pixels, fields in drawn
                ]
        return made

    def _record(self, picture: Labelled) -> Record:
        """The JSON of view 0."""
        rows, photo, objects = picture
        original = [rows[0]["width"], rows[0]["height"]]
        size = list(reduced_size(original[0], original[1], self.max_side))

        def stored(boxes: list[Any]) -> list[Any]:
            scaled = size != original
            return (np.array(boxes) * (size * 2) / (original * 2)).tolist() if scaled else boxes

        refs: dict[tuple[str, int], Record] = {}
        absent = []
        for row in rows:
            sentence = {"id": row["sentence_id"], "text": row["text"]}
            if "bbox_xyxy" not in row:
                absent.append({**sentence, "dataset": row["dataset"], "category": row["category"]})
                continue
            x1, y1, x2, y2 = row["bbox_xyxy"]
            ref = refs.setdefault(
                (row["dataset"], row["ref_id"]),
                {
                    **{key: row[key] for key in ("dataset", "ref_id", "ann_id", "category")},
                    **{key: stored(row[key]) for key in BOX_KEYS if row.get(key)},
                    "box_ratio": (x2 - x1) * (y2 - y1) / (original[0] * original[1]),
                    "sentences": [],
                },
            )
            if row.get("masks") and "mask" not in ref:
                masks = [{"size": original[::-1], "counts": counts} for counts in row["masks"]]
                if size != original:
                    pairs = zip(masks, true_boxes(ref), strict=True)
                    masks = [_reduced(mask, box, size) for mask, box in pairs]
                ref |= mask_fields(masks)
            ref["sentences"].append(sentence)
        record = {
            "image_id": rows[0]["image_id"],
            "file_name": rows[0]["file_name"],
            "picture_hash": photo.sha256.hex()[:16],
            "fingerprint": photo.fingerprint or _fingerprint(photo, rows[0]["file_name"]),
            "view": 0,
            "width": size[0],
            "height": size[1],
            "original_size": original,
            "window_xyxy": [0.0, 0.0, *map(float, original)],
            "flipped": False,
            "refs": list(refs.values()),
            **({"absent": absent} if absent else {}),
        }
        return generate(record, objects, self.classes, self.seed) if objects else record


def _fingerprint(photo: StoredPhoto, name: str) -> str:
    data = photo.read()
    return str(take_fingerprint(data, decode_picture(data, name), of_scene=False))


def _reduced(mask: Mask, box: list[float], size: list[int]) -> Mask:
    """The pixels that it half covers, or if it is too thin for that, those that it covers most."""
    # Transposed, because an RLE's pixels lie column by column.
    cover = cv2.resize(decode_mask(mask).T * 255, size[::-1], interpolation=cv2.INTER_AREA).T
    cover = within_box(cover, box)
    return encode_mask(within_box(cover >= min(128, cover.max()), box))
