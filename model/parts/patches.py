"""Turns pictures of unequal size into one batch of tokens."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from ..inputs import Normalisation, Patches, normalised
from ..layout import Layout
from ..ops.cpu_linear import linear
from ..ops.tensors import without_autocast


class Kernel(NamedTuple):
    """A patch projection's weights, laid out as a convolution's."""

    weight: Tensor  # [D, 3, patch, patch]
    bias: Tensor | None


class Resampling(NamedTuple):
    """How an encoder resizes its table of positions."""

    mode: Literal["bicubic", "bilinear"] = "bicubic"
    antialias: bool = False


BICUBIC = Resampling()


def embed_patches(
    pictures: Patches,
    projection: nn.Conv2d | Kernel,
    special: Tensor,
    positions: Tensor | None,
    normalisation: Normalisation,
    resampling: Resampling = BICUBIC,
) -> Tensor:
    """A ViT's input [P, S + most patches, D]: `special` [S, D], then the patches row by row.

    `special` already holds its own positions. `positions` [side², D] is resized to each grid.
    """
    layout = pictures.layout
    patches = _normalised(pictures, normalisation).flatten(2)
    tokens = linear(patches, projection.weight.flatten(1), projection.bias)
    if positions is not None:
        tokens = tokens + _positions(positions, layout, resampling)
    return torch.cat([special.expand(tokens.shape[0], -1, -1), tokens], dim=1)


def patch_cells(layout: Layout) -> Tensor:
    """Each patch's row and column [P, N, 2]. Batch padding repeats the last row."""
    places = torch.arange(layout.patch_boxes.shape[1], device=layout.grids.device)
    rows, columns = layout.grids.split(1, dim=1)
    return torch.stack([(places // columns).minimum(rows - 1), places % columns], dim=-1)


def _normalised(pictures: Patches, normalisation: Normalisation) -> Tensor:
    """[P, N, 3, patch, patch], with zeros around each picture."""
    pixels, layout = pictures.pixels.permute(0, 1, 4, 2, 3).contiguous(), pictures.layout
    patches, patch = normalised(pixels, normalisation), pixels.shape[-1]
    if layout.margins is None:
        return patches
    places = patch * patch_cells(layout).flip(-1).unsqueeze(-1)
    places = places + torch.arange(patch, device=pixels.device)  # [P, N, x and y, patch]
    first, end = layout.margins[:, None, :, None].split(2, dim=2)
    across, down = ((first <= places) & (places < end)).split(1, dim=2)
    return patches * (down.unsqueeze(-1) & across.unsqueeze(-2))


def _positions(table: Tensor, layout: Layout, resampling: Resampling) -> Tensor:
    """A square table [side², D], resized to each picture's grid by two small products."""
    side, axes = round(table.shape[0] ** 0.5), (layout.rows, layout.columns)
    lengths, sizes = [axis.shape[0] for axis in axes], layout.grids.to(table.dtype).split(1, dim=1)
    new = torch.cat([size.expand(-1, n) for size, n in zip(sizes, lengths, strict=True)], dim=1)
    down, across = _resize_weights(side, new, torch.cat(axes), resampling).split(lengths, dim=1)
    with without_autocast(table.device):
        tall = (down @ table.reshape(side, -1)).unflatten(2, (side, -1))
        resized = across.unsqueeze(1) @ tall
    pictures = torch.arange(new.shape[0], device=table.device).unsqueeze(1)
    return resized[pictures, *patch_cells(layout).unbind(dim=-1)]


def _resize_weights(old: int, new: Tensor, centres: Tensor, resampling: Resampling) -> Tensor:
    """[P, centres, old]: what `interpolate` applies along axes of `new` lengths [P, centres]."""
    step, beyond = (torch.full_like(new, old) / new).unsqueeze(-1), 2 * (not resampling.antialias)
    taps = torch.arange(-beyond, old + beyond, device=new.device)
    distance = (taps - (centres.unsqueeze(1) * step - 0.5)).abs()
    x = distance / step.clamp_min(1) if resampling.antialias else distance
    if resampling.mode == "bilinear":
        weights = (1 - x).clamp_min(0)
    else:  # Keys's cubic, with the slope that torch gives it
        slope, x = -0.5 if resampling.antialias else -0.75, x.clamp_max(2)
        weights = (x - 1) * torch.where(x < 1, ((slope + 2) * x - 1) * x - 1, slope * (x - 2) ** 2)
    if resampling.antialias:
        return weights / weights.sum(dim=-1, keepdim=True).clamp_min(1e-6)
    # A tap beyond the edge reads the edge.
    edges = taps.clamp(0, old - 1).expand_as(weights)
    return weights.new_zeros(*weights.shape[:2], old).scatter_add(2, edges, weights)


def same_shapes(grids: Sequence[tuple[int, int]]) -> Iterator[list[int]]:
    """The indices of pictures with equal canvases. Padding would leak into a convolution."""
    for first, grid in enumerate(grids):
        if grid not in grids[:first]:
            yield [first, *(n for n in range(first + 1, len(grids)) if grids[n] == grid)]


def cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """[rows x columns, 2], as y and x in 0..1 of the grid."""
    axes = [(torch.arange(n, device=device) + 0.5) / n for n in (rows, columns)]
    return torch.stack(torch.meshgrid(axes, indexing="ij"), dim=-1).flatten(0, 1)
