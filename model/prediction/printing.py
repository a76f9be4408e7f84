"""Predictions as `tobvg predict` and a bundle's predict.py print them."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from .calibration import Prediction


def print_predictions(
    answers: Sequence[tuple[str, Prediction]], with_images: bool, as_json: bool
) -> None:
    """Each follows the name of its picture."""
    if as_json:
        lines = (
            json.dumps(({"image": image} if with_images else {}) | asdict(prediction))
            for image, prediction in answers
        )
        print("[\n  " + ",\n  ".join(lines) + "\n]")
        return
    for image, prediction in answers:
        box = " ".join(f"{edge:7.1f}" for edge in prediction.bbox_xyxy)
        # Quoted, so that a line break or a terminal's escape in a phrase stays text.
        words = [image, prediction.text] if with_images else [prediction.text]
        count = len(prediction.matches)
        matches = f"{count or 'no':>2} {'matches' if count > 1 else 'match':7}"
        print(box, f"score {prediction.score:.2f}", matches, *map(repr, words), sep="  ")
