"""A line of a predictions file: one expression, its truth and a model's box."""

from collections.abc import Sequence
from typing import Any

from pipeline.shards.geometry import box_in_original
from stages.scoring.metrics import box_iou

Line = dict[str, Any]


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
