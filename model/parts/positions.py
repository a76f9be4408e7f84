"""Fixed position codes."""

import math

import torch
from torch import Tensor

TEMPERATURE = 10_000


def sine_positions(patch_boxes: Tensor, width: int) -> Tensor:
    """DETR's 2-D code [..., width] of each patch's far corner: y first, sine then cosine."""
    steps = torch.arange(width // 4, device=patch_boxes.device, dtype=patch_boxes.dtype)
    frequencies = 2 * math.pi * TEMPERATURE ** (-steps / (width // 4))
    angles = patch_boxes[..., 2:].flip(-1).unsqueeze(-1) * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-3)
