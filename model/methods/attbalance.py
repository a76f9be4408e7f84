"""AttBalance's losses and difficulty weights (Eq. 1 to 5), as functions of tensors."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..ops.tensors import at_least_fp32

MASS_FLOOR = 1e-10


@dataclass
class AttBalanceLoss:
    """`total`, `rac` and `mrc` are batch means; the other fields are detached."""

    total: Tensor
    rac: Tensor
    mrc: Tensor
    rho: Tensor  # [layers], relative: its mean is 1
    mass: Tensor  # [layers, B], the attention inside the box
    actual_difficulty: Tensor  # [B], Eq. 3
    objective_difficulty: Tensor  # [B], Eq. 4


def attbalance_loss(
    logits: Tensor,
    momentum_logits: Tensor | None,
    box_mask: Tensor,
    box_loss: Tensor,
    iou: Tensor,
    box_ratio: Tensor,
    valid: Tensor | None = None,
    rho: Tensor | None = None,
    *,
    weight: float = 1.0,
    rac: bool = True,
    dat: bool = True,
    gather: Callable[[Tensor], Tensor] = lambda rows: rows,
) -> AttBalanceLoss:
    """Eq. 5: the attention regularisation plus the difficulty-weighted `box_loss`.

    `logits` are [layers, B, heads, N], already scaled by 1/sqrt(d_k); `box_mask` [B, N] is each
    token's share inside the box; `valid` [B, N] marks the real tokens; the rest are [B].
    `rho` [layers] comes from the global batch, else from this one; ones switch it off.
    Or `gather` joins each process's rows [B, layers + 1] into the global batch's.
    `momentum_logits=None` switches MRC off.
    """
    log_attention = attention_log_probabilities(logits, valid)
    mass = _mass(log_attention, box_mask, valid)
    if rho is None:
        ranked = gather(torch.cat([mass, iou.unsqueeze(0)]).detach().T).T
        rho = relative_rho(ranked[:-1], ranked[-1])
    else:
        rho = _centred(rho.detach().to(mass.dtype))

    # Eq. 1's two logs are equal, because the mass outside the box is 1 less the mass inside.
    rac_terms = -2 * mass.clamp_min(MASS_FLOOR).log() if rac else torch.zeros_like(mass)
    mrc_terms = torch.zeros_like(mass)
    if momentum_logits is not None:
        log_target = attention_log_probabilities(momentum_logits.detach(), valid)
        mrc_terms = (log_target.exp() * (log_target - log_attention)).sum(dim=-1)

    actual = 0.5 + (rac_terms + mrc_terms).detach().sum(dim=0).sigmoid()
    objective = 0.5 + (1 - box_ratio.detach()).sigmoid()
    if not dat:
        actual, objective = torch.ones_like(actual), torch.ones_like(objective)
    rac_loss = (rho.unsqueeze(1) * rac_terms).sum(dim=0).mean()
    mrc_loss = mrc_terms.sum(dim=0).mean()
    total = weight * (rac_loss + mrc_loss) + (actual * objective * box_loss).mean()
    return AttBalanceLoss(total, rac_loss, mrc_loss, rho, mass.detach(), actual, objective)


def attention_log_probabilities(logits: Tensor, valid: Tensor | None = None) -> Tensor:
    """Eq. 1's map, [layers, B, N]: the heads are averaged before the softmax."""
    mean = at_least_fp32(logits).mean(dim=-2)
    if valid is not None:
        # Finite, so that a padded key gives 0 x 0 and never 0 x infinity.
        mean = mean.masked_fill(~valid, -1e30)
    return mean.log_softmax(dim=-1)


def mass_in_box(logits: Tensor, box_mask: Tensor, valid: Tensor | None = None) -> Tensor:
    """The share of attention inside the box, [layers, B]."""
    return _mass(attention_log_probabilities(logits, valid), box_mask, valid)


@torch.no_grad()
def spearman_rho(mass: Tensor, iou: Tensor) -> Tensor:
    """Each layer's rank correlation of mass [layers, B] with iou [B]; NaN where undefined."""
    first, second = _centred_ranks(mass), _centred_ranks(iou)
    return (first * second).sum(dim=-1) / (first.norm(dim=-1) * second.norm(dim=-1))


def relative_rho(mass: Tensor, iou: Tensor) -> Tensor:
    """Spearman's rho, shifted to a mean of 1 over the layers; all ones where it is undefined."""
    return _centred(spearman_rho(mass, iou)).nan_to_num(nan=1.0)


def _mass(log_attention: Tensor, box_mask: Tensor, valid: Tensor | None) -> Tensor:
    box_mask = box_mask.detach() if valid is None else box_mask.detach() * valid
    return (log_attention.exp() * box_mask).sum(dim=-1)


def _centred(rho: Tensor) -> Tensor:
    return rho - rho.mean() + 1


def _centred_ranks(values: Tensor) -> Tensor:
    values = at_least_fp32(values).contiguous()
    ordered = values.sort(dim=-1).values
    # Ties take the mean of the first and last place that they span.
    places = torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True)
    return (places - values.shape[-1]).to(values.dtype) / 2
