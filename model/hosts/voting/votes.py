"""Scored box proposals: the one box that they vote for, and the loss that trains them."""

import torch
from torch import Tensor

from ... import boxes
from ...coverage import Coverage
from ...host import BoxLoss
from ...methods.attbalance import attention_log_probabilities
from ...ops.tensors import without_autocast

CENTRE_FOCUS = 8.0  # a vote's loss weighs exp(-this x its token's squared distance from the centre)
RANKING_POWER = 4  # the scores should follow each proposal's IoU to this power
AGREEMENT_SLOPE = 10.0  # of the sigmoid, centred on an IoU of 0.5, by which two votes agree
TINY = 1e-6


@torch.no_grad()
def box_voting(votes: Tensor, scores: Tensor, valid: Tensor) -> Tensor:
    """Find the vote that overlaps most of the score, and average those near it."""
    with without_autocast(votes.device):
        corners = boxes.cxcywh_to_xyxy(votes).clamp(0, 1)
        overlap = boxes.iou(corners.unsqueeze(2), corners.unsqueeze(1))
        shares = scores.masked_fill(~valid, -torch.inf).softmax(dim=-1)
        support = (AGREEMENT_SLOPE * (overlap - 0.5)).sigmoid() * shares.unsqueeze(1)
        winner = support.sum(dim=-1).masked_fill(~valid, 0).argmax(dim=-1)
        winner_support = support.gather(1, winner[:, None, None].expand_as(support[:, :1]))
        return boxes.xyxy_to_cxcywh(
            (winner_support @ corners).squeeze(1) / winner_support.sum(dim=-1)
        )


def voting_loss(
    votes: Tensor, scores: Tensor, coverage: Coverage, target_xyxy: Tensor, loss: BoxLoss
) -> Tensor:
    """[B]: tokens on the object should propose its box, and the best proposals score highest."""
    inside, target = coverage.box_mask(target_xyxy), target_xyxy.unsqueeze(1)
    centre, size = boxes.xyxy_to_cxcywh(target).split(2, dim=-1)
    distance = (((coverage.moments[..., :2] - centre) / size.clamp_min(TINY)) ** 2).sum(dim=-1)
    vote_weights = _softmax_inside(inside, -CENTRE_FOCUS * distance)
    vote_losses = loss(votes.flatten(0, 1)[None], target.expand_as(votes).flatten(0, 1)).view_as(
        inside
    )

    iou = boxes.iou(boxes.cxcywh_to_xyxy(votes.detach()).clamp(0, 1), target)
    target_probabilities = _softmax_inside(inside, RANKING_POWER * iou.clamp_min(TINY).log())
    log_probabilities = attention_log_probabilities(scores.unsqueeze(1), coverage.valid)
    return (vote_weights * vote_losses - target_probabilities * log_probabilities).sum(dim=-1)


def _softmax_inside(inside: Tensor, log_weights: Tensor) -> Tensor:
    """Weights that sum to 1 over the tokens inside; in logs, so that a tiny box gets them too."""
    return (inside.log().clamp_min(-1e30) + log_weights).softmax(dim=-1)
