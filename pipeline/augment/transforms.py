"""The pixel work, as albumentations transforms."""

import os
import random
from typing import Any

import cv2
import numpy as np

# Unless this is set first, importing albumentations asks PyPI for its newest version.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations

BLUR_SIGMA = (0.1, 2.0)
BLUR_REFERENCE_SIDE = 640


class SameHueJitter(albumentations.ImageOnlyTransform):
    """Scales brightness, contrast and saturation by factors within `strength` of 1.

    `ColorJitter` clips each RGB channel alone, which turns a brightened orange yellow even with
    its hue shift at zero. Clipping value and saturation in HSV cannot.
    """

    def __init__(self, strength: float) -> None:
        super().__init__(p=1.0)
        self.strength = strength

    def get_params(self) -> dict[str, Any]:
        return {"factors": self.random_generator.uniform(1 - self.strength, 1 + self.strength, 3)}

    def apply(self, img: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        brightness, contrast, saturation = params["factors"]
        hsv = cv2.cvtColor(img, cv2.COLOR_RGB2HSV)
        levels = np.arange(256.0)
        mean = cv2.mean(hsv)[2]
        value = brightness * (mean + contrast * (levels - mean))
        table = np.stack([levels, saturation * levels, value], axis=-1)
        cv2.LUT(hsv, table.round().clip(0, 255).astype(np.uint8)[None], dst=hsv)
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB, dst=hsv)


def transform_pixels(
    image: np.ndarray,
    *,
    window: tuple[int, int, int, int] | None,
    flip: bool,
    jitter: float,
    blur: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Crop, flip, jitter (at this strength) and blur. With nothing to do, returns `image`."""
    steps = []
    if window:
        steps.append(albumentations.Crop(*window, p=1.0))
    if flip:
        steps.append(albumentations.HorizontalFlip(p=1.0))
    if jitter:
        steps.append(SameHueJitter(jitter))
    if blur:
        steps.append(_blur_for(max(image.shape[:2])))
    for step in steps:
        # Left alone, a transform keeps a generator of its own, which forked workers would replay.
        step.set_random_state(rng, random.Random(int(rng.integers(2**63))))
        image = step(image=image)["image"]
    return np.ascontiguousarray(image)


def _blur_for(long_side: int) -> albumentations.GaussianBlur:
    low, high = (sigma * long_side / BLUR_REFERENCE_SIDE for sigma in BLUR_SIGMA)
    return albumentations.GaussianBlur(blur_limit=0, sigma_limit=(low, high), p=1.0)
