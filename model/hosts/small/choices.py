"""Scored boxes, and the ways to choose among them. Nothing here waits for the device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ... import boxes

UNUSED = -1e4  # the logit of a place that holds no box; finite, so that gradients stay so
AGREEMENT_IOU, AGREEMENT_SLOPE = 0.6, 12.0
DUPLICATE_IOU, DUPLICATE_COVER = 0.5, 0.85
SUPPRESSION_PASSES = 5
RIGHT_IOU = 0.5


@dataclass(frozen=True)
class Choices:
    """What one expert offers for each phrase."""

    xyxy: Tensor  # [B, K, 4]
    logits: Tensor  # [B, K], whose softmax says which is the answer
    member_logits: Tensor  # [B, K], that a box is one of the things that the phrase names

    def at(self, places: Tensor) -> "Choices":
        return Choices(
            *(gather(each, places) for each in (self.xyxy, self.logits, self.member_logits))
        )


def gather(values: Tensor, places: Tensor) -> Tensor:
    """Of `values` [B, N, ...], each row's `places` [B, ...]."""
    rows = torch.arange(places.shape[0], device=places.device)
    return values[rows.view(-1, *[1] * (places.ndim - 1)), places]


def topk(logits: Tensor, count: int) -> Tensor:
    """As `Tensor.topk`, but ties go to the earlier place, whatever the batch."""
    order = logits.argsort(dim=1, descending=True, stable=True)
    return order.narrow(1, 0, torch.sym_min(count, order.shape[1]))


@torch.no_grad()
def box_voting(xyxy: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """The box [B, 4] with most of the probability close to it, and the chance that it is right."""
    shares = logits.softmax(dim=-1)
    overlap = boxes.iou(xyxy.unsqueeze(2), xyxy.unsqueeze(1))
    overlap = overlap.maximum(torch.eye(xyxy.shape[1], device=xyxy.device))  # even with no area
    support = (AGREEMENT_SLOPE * (overlap - AGREEMENT_IOU)).sigmoid() * shares.unsqueeze(1)
    weights = gather(support, support.sum(dim=-1).masked_fill(logits <= UNUSED, 0).argmax(dim=-1))
    box = (weights.unsqueeze(-1) * xyxy).sum(dim=1) / weights.sum(dim=1, keepdim=True)
    return box, (shares * (boxes.iou(xyxy, box.unsqueeze(1)) > RIGHT_IOU)).sum(dim=-1)


@torch.no_grad()
def nms(xyxy: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Places [B, K], the best first and duplicates last, and which of those are no duplicates."""
    order = topk(logits, logits.shape[1])
    ranked = gather(xyxy, order)
    first, second, area = ranked.unsqueeze(2), ranked.unsqueeze(1), boxes.area(ranked)
    smaller = area.unsqueeze(2).minimum(area.unsqueeze(1))
    same = boxes.iou(first, second) > DUPLICATE_IOU
    same |= boxes.intersection(first, second) >= DUPLICATE_COVER * smaller
    same, used = same.tril(-1), gather(logits, order) > UNUSED
    kept = used
    # Only a box that is kept suppresses another. A few passes settle all but long chains.
    for _ in range(SUPPRESSION_PASSES):
        kept = used & ~(same & kept.unsqueeze(1)).any(dim=-1)
    kept_first = topk(kept.float(), kept.shape[1])
    return gather(order, kept_first), gather(kept, kept_first)


def enclose(xyxy: Tensor, members: Tensor) -> Tensor:
    """[B, G, 4]: the box around each group's `members` [B, G, K] of `xyxy` [B, K, 4]."""
    corners, outside = xyxy.unsqueeze(1), ~members.unsqueeze(-1)
    low = corners[..., :2].masked_fill(outside, 1).amin(dim=2)
    high = corners[..., 2:].masked_fill(outside, 0).amax(dim=2)
    return torch.cat([low, high], dim=-1)
