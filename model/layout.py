"""All that follows from the pictures' frames, worked out before the network runs. Imports no torch.

Each size that varies reaches the network as the length of an array here, so a compiled or
exported network serves pictures of any shape.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .frames import Array, Frame, boxes_of_patches

if TYPE_CHECKING:
    from .config import ModelConfig

TOE_STRIDE = 4
# Of a picture's tokens, how many each method can remove in one layer. Only ToB has rounds.
MAX_MERGES: dict[str, Callable[[int, int], int]] = {
    "tob": lambda count, rounds: min((count + 1) * rounds // (rounds + 1), count - 1),
    "tome": lambda count, _: count // 2,
    "toe": lambda count, _: count - 1 - (count - 1) // TOE_STRIDE,
}


class Layout(NamedTuple):
    """Of P pictures with at most N patches. A matching is one round of one layer's merges."""

    patch_boxes: Array  # [P, N, 4]; see `boxes_of_patches`
    grids: Array  # [P, 2], each picture's rows and columns of patches
    rows: Array  # 0.5, 1.5 and so on: the centre of each row of the tallest picture
    columns: Array  # likewise, of the widest
    margins: Array | None  # [P, 4], xyxy of each picture in pixels, if canvases may be larger
    quotas: Array  # [matchings, P], how many tokens each removes
    filled: tuple[Array, ...]  # [P, most tokens], which hold one: at first, and after each matching
    ragged: bool  # whether the pictures differ in their number of patches

    def map(self, change: Callable[[Array], Array]) -> "Layout":
        *arrays, filled, ragged = self
        changed = [None if each is None else change(each) for each in arrays]
        return Layout._make([*changed, tuple(map(change, filled)), ragged])


def lay_out(config: "ModelConfig", patch: int, frames: Sequence[Frame]) -> Layout:
    grids = np.array([frame.grid(patch) for frame in frames], np.int64)
    counts = grids.prod(axis=1)
    boxes = np.zeros((len(frames), counts.max(), 4), np.float32)
    for row, frame, count in zip(boxes, frames, counts, strict=True):
        row[:count] = boxes_of_patches(frame, patch)
    side = config.image_size // patch
    # For several pictures, at least the full square's: one size less that varies between steps.
    longest = grids[0] if len(frames) == 1 else grids.max(axis=0).clip(min=side)
    rows, columns = (np.arange(n, dtype=np.float32) + 0.5 for n in longest)
    margins = np.array([(f.left, f.top, f.left + f.width, f.top + f.height) for f in frames])
    by_count = {count: list(_quotas(config, count, side**2)) for count in set(counts.tolist())}
    quotas = np.array([by_count[count] for count in counts], np.int64).T.copy()
    left = [counts, *(counts - quotas.cumsum(axis=0))]
    filled = tuple(np.arange(each.max()) < each[:, None] for each in left)
    has_margins, ragged = config.padding == "keep", len(by_count) > 1
    return Layout(
        boxes, grids, rows, columns, margins if has_margins else None, quotas, filled, ragged
    )


def spread_over(rounds: int, merges: int) -> list[int]:
    """Evenly, with the larger shares first."""
    return [(merges + n) // rounds for n in reversed(range(rounds))]


def _quotas(config: "ModelConfig", patches: int, full_square: int) -> Iterator[int]:
    """`r` is stated for the full square; a picture with fewer patches merges the same share."""
    tob, rival, count = config.tob, config.rival, patches
    rivals = {(n, 0, rival.method, rival.r, 1) for n in rival.layers if rival.method != "none"}
    blurs = {(n, 1, "tob", tob.r, tob.rounds) for n in tob.layers if tob.enabled}
    for _, _, method, r, rounds in sorted(rivals | blurs):  # within a layer, ToB comes last
        merges = min(int(r * patches / full_square + 0.5), MAX_MERGES[method](count, rounds))
        count -= merges
        yield from spread_over(rounds, merges)
