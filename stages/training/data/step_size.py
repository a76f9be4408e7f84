"""Gives a step's pictures one number of tokens, so that their attention needs no mask."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from model.frames import Frame
from model.preprocessing import Preprocessor

MOST_STRETCH = 0.1  # of a short side; one patch is always allowed


class StepSize(NamedTuple):
    scale: float
    short_side: int | None = None  # in pixels. None stretches nothing

    @classmethod
    def between(
        cls, prepare: Preprocessor, widths: np.ndarray, heights: np.ndarray, scale: float
    ) -> Self:
        """Halfway from the narrowest picture to the squarest."""
        shares = np.minimum(widths, heights) / np.maximum(widths, heights)
        pixels = (shares.min() * shares.max()) ** 0.5 * scale * prepare.config.image_size
        return cls(scale, max(1, round(pixels / prepare.patch)) * prepare.patch)

    def frame(self, prepare: Preprocessor, width: int, height: int) -> Frame:
        frame, short = prepare.frame(width, height, self.scale), self.short_side
        own = min(frame.width, frame.height)
        if short is None or abs(short - own) > max(prepare.patch, MOST_STRETCH * own):
            return frame
        if width > height:
            return replace(frame, height=short, canvas_height=short)
        return replace(frame, width=short, canvas_width=short)
