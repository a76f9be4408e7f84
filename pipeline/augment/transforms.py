"""The albumentations transforms of a picture and its boxes."""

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


def apply_transforms(
    image: np.ndarray,
    boxes_xyxy: np.ndarray,
    *,
    window: tuple[int, int, int, int] | None,
    flip: bool,
    jitter: float,
    blur: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Crop, flip, jitter (at this strength) and blur a picture, and move its [N, 4] boxes.

    With nothing to do, the picture returned is `image` itself.
    """
    transforms = []
    if window:
        transforms.append(albumentations.Crop(*window, p=1.0))
    if flip:
        transforms.append(albumentations.HorizontalFlip(p=1.0))
    if jitter:
        transforms.append(SameHueJitter(jitter))
    if blur:
        transforms.append(_blur_for(max(image.shape[:2])))
    # albumentations rounds boxes to float32, so it moves their whole pixels, which survive that.
    fractions, whole = np.modf(boxes_xyxy)
    targets = {"image": image, "bboxes": whole / _sides_xyxy(image)}
    for transform in transforms:
        # Left alone, a transform keeps a generator of its own, which forked workers would replay.
        transform.set_random_state(rng, random.Random(int(rng.integers(2**63))))
        targets = transform(**targets)
    if flip:
        fractions = fractions[:, [2, 1, 0, 3]] * (-1, 1, -1, 1)
    image = np.ascontiguousarray(targets["image"])
    return image, np.rint(targets["bboxes"] * _sides_xyxy(image)).astype(int) + fractions


def _sides_xyxy(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    return np.array([width, height, width, height])


def _blur_for(long_side: int) -> albumentations.GaussianBlur:
    low, high = (sigma * long_side / BLUR_REFERENCE_SIDE for sigma in BLUR_SIGMA)
    return albumentations.GaussianBlur(blur_limit=0, sigma_limit=(low, high), p=1.0)
