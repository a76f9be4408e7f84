"""Predictions as supervision's `Detections`, for its annotators, trackers and zones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import import_extra
from .calibration import Prediction


def to_supervision(predictions: Prediction | Sequence[Prediction]) -> Any:
    """One picture's matches. A phrase is a `class_name`, and its place in the list a `class_id`."""
    listed = [predictions] if isinstance(predictions, Prediction) else predictions
    matches = [match for each in listed for match in each.matches]
    counts = [len(each.matches) for each in listed]
    return import_extra("supervision", "supervision").Detections(
        xyxy=np.array([match.bbox_xyxy for match in matches], float).reshape(-1, 4),
        confidence=np.array([match.score for match in matches], float),
        class_id=np.arange(len(listed)).repeat(counts),
        data={"class_name": np.array([each.text for each in listed], str).repeat(counts)},
    )
