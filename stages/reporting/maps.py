"""One phrase's attention, merged-token and weight maps, as rows of captioned panels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from model.explanation import Explanation
from stages.reporting import drawing
from stages.reporting.drawing import Panel
from stages.scoring.overlap import box_iou

SIDE = 240
OUTSIDE = np.array([-3, -3, 2, 2])  # moves an outline and its rim off the box, which may be tiny


@dataclass(frozen=True)
class Case:
    """A phrase on its picture. Each row of panels starts with the plain picture."""

    picture: Image.Image
    explanation: Explanation
    true_xyxy: Sequence[float] | None = None

    def attention_panels(self) -> list[Panel]:
        return self._row(
            [
                Panel(drawing.heat(self._small, values, 0, values.max()), f"attention, layer {n}")
                for n, values in enumerate(self.explanation.attention, 1)
            ]
        )

    def token_panels(self) -> list[Panel]:
        return self._row(
            [
                Panel(
                    drawing.merged_tokens(self._small, merge.tokens, merge.patches),
                    f"layer {merge.layer}: {merge.tokens_before} → {merge.tokens_after} tokens",
                )
                for merge in self.explanation.merges
            ]
        )

    def weight_panels(self) -> list[Panel]:
        panels = []
        for merge in self.explanation.merges:
            if merge.weights is not None:
                low, high = float(merge.weights.min()), float(merge.weights.max())
                caption = f"layer {merge.layer} weights: {low:.3f}–{high:.3f}"
                panels.append(Panel(drawing.heat(self._small, merge.weights, low, high), caption))
        return self._row(panels)

    @cached_property
    def _small(self) -> Image.Image:
        return drawing.fitted(self.picture, SIDE)

    def _row(self, maps: list[Panel]) -> list[Panel]:
        if not maps:
            return []
        box, caption = self.explanation.bbox_xyxy, "predicted box"
        if self.true_xyxy is not None:
            caption = f"IoU {float(box_iou(box, self.true_xyxy)):.2f}"
        panels = [Panel(self._small.copy(), caption), *maps]
        scale = np.array(self._small.size * 2) / (self.picture.size * 2)
        for picture, _ in panels:
            if self.true_xyxy is not None:
                drawing.draw_box(picture, (scale * self.true_xyxy + OUTSIDE).tolist(), drawing.TRUE)
            drawing.draw_box(
                picture, (scale * box + OUTSIDE).tolist(), drawing.PREDICTED, dashed=True
            )
        return panels
