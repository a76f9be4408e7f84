"""Teaches ToB's text-aware weights the true box, in every layer that blurs."""

import torch
from torch import Tensor

from ..host import HostOutput
from ..methods.relevance import relevance_loss
from ..parts.stream import stack_blurs
from .settings import LossSettings

ON_ABSENCES = True  # whose box of zeros teaches low weights everywhere


def term(output: HostOutput, target_xyxy: Tensor, config: LossSettings) -> Tensor:
    if not (blurs := stack_blurs(output.merges)):
        return torch.zeros_like(target_xyxy[:, 0])
    (logits, coverage), rows = blurs, target_xyxy.shape[0]
    box_mask = coverage.box_mask(target_xyxy.repeat_interleave(logits.shape[0] // rows, dim=0))
    return relevance_loss(logits, box_mask, coverage.valid).view(rows, -1).mean(dim=1)
