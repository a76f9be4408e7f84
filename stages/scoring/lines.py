"""A line of a predictions file: one expression, its truth and a model's box."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from pipeline.shards.geometry import box_in_original
from stages.common.errors import UsageError
from stages.scoring.metrics import box_iou

Line = dict[str, Any]
TELLING_IOU_GAIN = 0.1  # in the mean, from reading boxes at another scale


def truth_lines(sample: dict[str, Any]) -> list[Line]:
    """The expressions of a view-0 sample, not yet answered, in the original's pixels."""
    return [
        {
            "image_id": sample["image_id"],
            "ref_id": ref["ref_id"],
            "sentence_id": sentence["id"],
            "text": sentence["text"],
            "true_xyxy": box_in_original(sample, ref["bbox_xyxy"]),
            "image_size": sample["original_size"],
            "box_ratio": ref["box_ratio"],
        }
        for ref in sample["refs"]
        for sentence in ref["sentences"]
    ]


def answered(line: Line, bbox_xyxy: Sequence[float]) -> Line:
    iou = float(box_iou(bbox_xyxy, line["true_xyxy"]))
    return {**line, "bbox_xyxy": list(bbox_xyxy), "iou": iou}


def check_original_pixels(lines: Sequence[Line], samples: Iterable[dict[str, Any]]) -> None:
    """Stop if another model's boxes are in the pixels of the shards' reduced pictures."""
    reduced = {s["image_id"]: s for s in samples if [s["width"], s["height"]] != s["original_size"]}
    gains = [
        answered(line, box_in_original(sample, line["bbox_xyxy"]))["iou"] - line["iou"]
        for line in lines
        if (sample := reduced.get(line["image_id"]))
    ]
    if gains and statistics.fmean(gains) > TELLING_IOU_GAIN:
        raise UsageError(
            "the boxes look like they are in the pixels of the shards' reduced pictures; give "
            "them in the originals', with tobvg.pipeline.box_in_original(sample, box)"
        )
