"""A line of a predictions file: one expression, its truth and a model's box."""

from collections.abc import Sequence
from typing import Any

from stages.scoring.metrics import box_iou

Line = dict[str, Any]


def truth_lines(sample: dict[str, Any]) -> list[Line]:
    """The expressions of a view-0 sample, not yet answered."""
    return [
        {
            "image_id": sample["image_id"],
            "ref_id": ref["ref_id"],
            "sentence_id": sentence["id"],
            "text": sentence["text"],
            "true_xyxy": ref["bbox_xyxy"],
            "image_size": [sample["width"], sample["height"]],
            "box_ratio": ref["box_ratio"],
        }
        for ref in sample["refs"]
        for sentence in ref["sentences"]
    ]


def answered(line: Line, bbox_xyxy: Sequence[float]) -> Line:
    iou = float(box_iou(bbox_xyxy, line["true_xyxy"]))
    return {**line, "bbox_xyxy": list(bbox_xyxy), "iou": iou}
