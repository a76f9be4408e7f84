"""The model's warnings during a command, each given once however many pictures there are."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

from model.prediction.answering import Answerer, LargePictureWarning
from model.prediction.calibration import Prediction

MOST_LISTED = 10


class Remarks:
    """Predicts as the model does. Leaving its block reports the truncated phrases."""

    def __init__(self, model: Answerer, tiles: bool | int) -> None:
        self.model, self.tiles = model, tiles
        self._cut: list[str] = []
        self._cut_count = 0
        self._told: set[type[Warning]] = set()

    def predict(self, images: list[Any], texts: Sequence[Sequence[str]]) -> list[list[Prediction]]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("ignore", ".*truncated")
            warnings.simplefilter("always", LargePictureWarning)
            found = self.model.predict(images, texts, tiles=self.tiles)
        for warning in caught:
            if warning.category not in self._told:
                self._told.add(warning.category)
                print(f"warning: {warning.message}", file=sys.stderr)
        cut = [each.text for own in found for each in own if each.truncated]
        self._cut, self._cut_count = [*self._cut, *cut][:MOST_LISTED], self._cut_count + len(cut)
        return found

    def __enter__(self) -> "Remarks":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._cut:
            starts = "".join(f"\n  {text[:60]!r}..." for text in self._cut)
            print(
                f"warning: {self._cut_count} phrase(s) truncated to the "
                f"{self.model.max_text_tokens} tokens that the model reads:{starts}",
                file=sys.stderr,
            )
