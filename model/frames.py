"""Where a picture lies on the canvas that a host reads, and in its patches. Imports no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from .config import Mask, ModelConfig, Resample

Array = Any  # NumPy's, or a tensor
MOST_STRETCH = 1.6  # ordinary photos, up to 3:2, become the square that OWL-ViT was made for


@dataclass(frozen=True)
class Frame:
    """Where a resized picture lies on its canvas, in pixels."""

    canvas_width: int
    canvas_height: int
    left: int
    top: int
    width: int
    height: int
    mask: "Mask" = "any"
    resample: "Resample" = "bilinear"

    def grid(self, patch: int) -> tuple[int, int]:
        """Rows and columns of patches; the last of each may overhang."""
        return -(-self.canvas_height // patch), -(-self.canvas_width // patch)

    def to_canvas(self, relative_xyxy: Array) -> Array:
        """From fractions of the picture to fractions of the canvas."""
        origin, extent = self._placement(relative_xyxy)
        return origin + relative_xyxy * extent

    def to_picture(self, canvas_xyxy: Array) -> Array:
        """From fractions of the canvas to fractions of the picture, clamped to it."""
        origin, extent = self._placement(canvas_xyxy)
        return ((canvas_xyxy - origin) / extent).clip(0, 1)

    def _placement(self, like: Array) -> tuple[Array, Array]:
        origin = (self.left / self.canvas_width, self.top / self.canvas_height)
        extent = (self.width / self.canvas_width, self.height / self.canvas_height)
        array = np.array if isinstance(like, np.ndarray) else like.new_tensor
        return array(origin * 2), array(extent * 2)


def fit_frame(
    config: "ModelConfig",
    patch: int,
    width: int,
    height: int,
    scale: float = 1.0,
    rng: np.random.Generator | None = None,
) -> Frame:
    """Fit the long side to `scale` x image_size. `rng` draws the place on a padded square."""
    side = config.image_size
    factor = side * scale / max(width, height)
    if config.padding == "keep":
        width, height = (max(1, round(n * factor)) for n in (width, height))
        spare = side - width, side - height
        left, top = (n // 2 if rng is None else int(rng.integers(n + 1)) for n in spare)
        return Frame(side, side, left, top, width, height, config.mask, config.resample)
    if config.padding == "stretch":
        columns = rows = side // patch
    elif config.padding == "area":
        columns, rows = _equal_area(width, height, max(1, round(side * scale / patch)))
    else:  # Stretching by under half a patch leaves no padding at all.
        columns, rows = (max(1, round(n * factor / patch)) for n in (width, height))
    return replace(filled_frame(columns * patch, rows * patch), resample=config.resample)


def filled_frame(width: int, height: int) -> Frame:
    return Frame(width, height, 0, 0, width, height)


def _equal_area(width: int, height: int, side: int) -> tuple[int, int]:
    """About `side`² patches: a square, unless that would stretch the picture too far."""
    aspect = max(width, height) / min(width, height)
    factor = 1 if aspect <= MOST_STRETCH else min(aspect**0.5, side)
    short, long = round(side / factor), round(side * factor)
    return (long, short) if width > height else (short, long)


def cut_patches(
    pixels: Sequence[Array],
    frames: Sequence[Frame],
    patch: int,
    zeros: Callable[..., Array] = partial(np.zeros, dtype=np.uint8),  # noqa: B008
) -> Array:
    """[P, most patches, patch, patch, 3], row by row, from resized pictures [height, width, 3]."""
    grids = [frame.grid(patch) for frame in frames]
    patches = zeros((len(frames), max(rows * columns for rows, columns in grids), patch, patch, 3))
    for own, canvas, frame, (rows, columns) in zip(patches, pixels, frames, grids, strict=True):
        if canvas.shape != (rows * patch, columns * patch, 3):
            picture, canvas = canvas, zeros((rows * patch, columns * patch, 3))
            canvas[frame.top :, frame.left :][: frame.height, : frame.width] = picture
        cells = own[: rows * columns].reshape(rows, columns, patch, patch, 3)
        cells[:] = canvas.reshape(rows, patch, columns, patch, 3).swapaxes(1, 2)
    return patches


def join_patches(patches: Array, frame: Frame) -> Array:
    """One picture [height, width, 3], from its row of `cut_patches`."""
    patch = patches.shape[1]
    rows, columns = frame.grid(patch)
    cells = patches[: rows * columns].reshape(rows, columns, patch, patch, 3).swapaxes(1, 2)
    canvas = cells.reshape(rows * patch, columns * patch, 3)
    return canvas[frame.top :, frame.left :][: frame.height, : frame.width]


@lru_cache(maxsize=512)
def boxes_of_patches(frame: Frame, patch: int) -> np.ndarray:
    """The part of the picture in each patch, row by row, as fractions of the canvas [N, 4].

    A patch that is all padding has no area. Under a published host's mask, a patch is whole or
    has none.
    """
    ys, xs = (np.arange(cells + 1, dtype=np.float32) * patch for cells in frame.grid(patch))
    unmasked = _unmasked(frame, patch)
    if unmasked is None:
        xs = xs.clip(frame.left, frame.left + frame.width)
        ys = ys.clip(frame.top, frame.top + frame.height)
    x, y = np.meshgrid(xs / frame.canvas_width, ys / frame.canvas_height)
    boxes = np.stack([x[:-1, :-1], y[:-1, :-1], x[1:, 1:], y[1:, 1:]], axis=-1).clip(max=1)
    return (boxes if unmasked is None else boxes * unmasked[..., None]).reshape(-1, 4)


def _unmasked(frame: Frame, patch: int) -> np.ndarray | None:
    """The cells [rows, columns] that a published mask keeps; None where ours applies."""
    rows, columns = frame.grid(patch)
    if frame.mask == "any":
        return None
    if frame.mask == "none":
        return np.ones((rows, columns), bool)
    # The pixels that a nearest-neighbour or a bilinear resize of the mask reads in each cell.
    sampled = [0] if frame.mask == "corner" else [(patch - 1) // 2, patch // 2]

    def share_in_picture(cells: int, start: int, length: int) -> np.ndarray:
        pixels = np.arange(cells)[:, None] * patch + sampled
        return ((start <= pixels) & (pixels < start + length)).mean(axis=1)

    down = share_in_picture(rows, frame.top, frame.height)
    kept = np.outer(down, share_in_picture(columns, frame.left, frame.width)) >= 0.5
    return kept if kept.any() else None  # a thin picture can lie between the sampled pixels
