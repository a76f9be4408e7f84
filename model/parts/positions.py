"""Position codes, fixed and learned."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..coverage import Coverage
from ..ops.tensors import to_device

TEMPERATURE = 10_000


def sine_code(coordinates: Tensor, width: int) -> Tensor:
    """[..., width] for each coordinate, with sine and cosine interleaved."""
    frequencies = [TEMPERATURE ** (-step / (width // 2)) for step in range(width // 2)]
    angles = coordinates.unsqueeze(-1) * to_device(frequencies, coordinates.device)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


def sine_positions(patch_boxes: Tensor, width: int) -> Tensor:
    """DETR's 2-D code [..., width] of each patch's far corner, y first."""
    return sine_code(2 * math.pi * patch_boxes[..., 2:].flip(-1), width // 2).flatten(-2)


class GridPositions(nn.Module):
    """A learned row for each cell of the full square. A smaller grid spreads over the same rows."""

    def __init__(self, side: int, width: int) -> None:
        super().__init__()
        self.side = side
        self.table = nn.Parameter(torch.randn(side * side, width))

    def forward(self, coverage: Coverage) -> Tensor:
        centres = (coverage.patch_boxes[..., :2] + coverage.patch_boxes[..., 2:]) / 2
        column, row = (centres * self.side).long().clamp_max(self.side - 1).unbind(dim=-1)
        return coverage.average(functional.embedding(row * self.side + column, self.table))
