"""The L1 distance between two boxes' centres and sizes."""

from torch import Tensor
from torch.nn import functional

from ..boxes import xyxy_to_cxcywh
from ..config import LossConfig
from ..shared import Weight


class Settings(LossConfig):
    l1: Weight = 5.0
    smooth_l1_beta: Weight = 0.0


def box_term(boxes: Tensor, target_xyxy: Tensor, config: Settings) -> Tensor:
    target = xyxy_to_cxcywh(target_xyxy).expand_as(boxes)
    loss = functional.smooth_l1_loss(boxes, target, reduction="none", beta=config.smooth_l1_beta)
    return loss.sum(dim=(0, 2))
