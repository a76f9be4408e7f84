"""Token Blurring's scoring and merging (Eq. 1, 2 and 4 to 8), as functions of tensors."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from ..errors import ModelError
from ..layout import spread_over
from ..ops.cpu_linear import dot_products
from ..ops.tensors import at_least_fp32, to_device, without_autocast

Round = tuple[Tensor, int]  # one matching: each row's number of merges [B], and the length after


def blur_tokens(
    features: Tensor,
    weights: Tensor,
    r: int | Sequence[int] | Tensor = 64,
    alpha: float = 0.3,
    valid: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Merge the `r` pairs of tokens that are most alike and least relevant, then gate.

    Takes features [B, N, D] and text-aware weights [B, N] in 0..1. Returns N - r gated
    features, their weights, and `assignment` [B, N], the output index of each input token.

    For pictures of unequal size, `valid` [B, N] marks the real tokens and `r` may be [B].
    Each row's real outputs then come first, in their old order, and zeros follow.
    Only tokens 0, 2, 4... can leave, so `r` is capped at their number.
    """
    assignment, length = plan_merges(features, weights, r, alpha, valid)
    features, weights = merge_tokens(features, weights, assignment, length, valid)
    return features * weights.unsqueeze(-1).to(features.dtype), weights, assignment


@torch.no_grad()
def pair_similarity(features: Tensor) -> Tensor:
    """Eq. 1 and 2: the cosine of each even token (A) with each odd one (B)."""
    # bf16 is too coarse to rank cosines near 1, and fp16 is as fast on a GPU.
    half = features.is_cuda and torch.is_autocast_enabled("cuda")
    with without_autocast(features.device):
        unit = functional.normalize(at_least_fp32(features), dim=-1)
        unit = unit.half() if half else unit
        return at_least_fp32(dot_products(unit[:, ::2], unit[:, 1::2]))


def plan_merges(
    features: Tensor,
    weights: Tensor,
    r: int | Sequence[int] | Tensor,
    alpha: float,
    valid: Tensor | None = None,
    pair_weight: str = "geometric",
    rounds: int = 1,
) -> tuple[Tensor, int]:
    """Each token's output index, and the output's length, with `r` spread over some matchings."""
    batch, length = weights.shape
    wanted = r.tolist() if isinstance(r, Tensor) else r
    merges = list(wanted) if isinstance(wanted, Sequence) else [wanted] * batch
    if features.shape[:2] != weights.shape or len(merges) != batch or min(merges) < 0:
        raise ModelError(
            "expected features [B, N, D], weights [B, N] and one r >= 0 or B of them; got "
            f"{list(features.shape)}, {list(weights.shape)} and {r}"
        )
    steps = []
    for quotas in zip(*(spread_over(rounds, each) for each in merges), strict=True):
        length -= min(*quotas, (length + 1) // 2, length - 1)
        steps.append((to_device(quotas, weights.device), length))
    return match_in_rounds(features, weights, steps, alpha, valid, None, pair_weight), length


@torch.no_grad()
def match_in_rounds(
    features: Tensor,
    weights: Tensor,
    rounds: Sequence[Round],
    alpha: float,
    valid: Tensor | None = None,
    similarity: Tensor | None = None,
    pair_weight: str = "geometric",
) -> Tensor:
    """One matching removes half of the tokens at most, and near that it has no choice of which.

    A `similarity` from `pair_similarity` is used in place of `features`, and overwritten.
    """
    similarity = pair_similarity(features) if similarity is None else similarity
    assignment = match(similarity, weights, rounds[0], alpha, valid, pair_weight)
    for (_, length), this in pairwise(rounds):
        merged, means = merge_tokens(features, weights, assignment, length, valid)
        filled = None
        if valid is not None:
            filled = sum_groups(valid.unsqueeze(-1).float(), assignment, length, valid)[..., 0] > 0
        step = match(pair_similarity(merged), means, this, alpha, filled, pair_weight)
        assignment = step.gather(1, assignment)
    return assignment


def match(
    scores: Tensor,
    weights: Tensor,
    this: Round,
    alpha: float,
    valid: Tensor | None = None,
    pair_weight: str = "geometric",
) -> Tensor:
    """Eq. 4 and 5 and the matching, in which even tokens (set A) may merge into odd ones (set B).

    Eq. 4's `geometric` mean makes a relevant token cheap to merge with an irrelevant one;
    under `max` a pair is as relevant as its more relevant token.
    """
    quotas, length = this
    if weights.shape[1] == 1:
        return torch.zeros_like(weights, dtype=torch.long)
    of_a, of_b = weights[:, ::2, None].to(scores.dtype), weights[:, None, 1::2].to(scores.dtype)
    # Eq. 5 less its constant alpha, which changes no ranking.
    if pair_weight == "max":
        scores.mul_(1 - alpha).sub_(of_a.maximum(of_b), alpha=alpha)
    else:
        scores.mul_(1 - alpha).addcmul_(of_a.sqrt(), of_b.sqrt(), value=-alpha)
    if valid is not None:
        scores.masked_fill_(~valid[:, None, 1::2], -torch.inf)
    best, partner = scores.max(dim=-1)
    if valid is not None:
        best = best.masked_fill(~valid[:, ::2], -torch.inf)
    # The tokens of A with the best partners leave.
    order = best.argsort(dim=-1, descending=True, stable=True)
    by_rank = torch.arange(order.shape[1], device=order.device) >= quotas.unsqueeze(1)
    stays = by_rank.scatter(1, order, by_rank)
    staying = torch.ones_like(weights, dtype=torch.bool)
    if valid is not None:
        stays = stays | (best == -torch.inf)
    staying[:, ::2] = stays

    # Number the tokens that stay, and give each that leaves its partner's number.
    staying = staying if valid is None else valid & staying
    assignment = staying.cumsum(dim=1) - 1
    assignment[:, ::2] = assignment[:, ::2].where(stays, assignment[:, 1::2].gather(1, partner))
    if valid is None:
        return assignment
    # Padding takes the places after a row's real tokens.
    after_real = staying.sum(dim=1, keepdim=True) + (~valid).cumsum(dim=1) - 1
    return torch.where(valid, assignment, after_real.clamp_max(length - 1))


def merge_tokens(
    features: Tensor, weights: Tensor, assignment: Tensor, length: int, valid: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Eq. 6 and 7: the plain mean of each group's features, and of its weights."""
    tallies = torch.stack([weights, torch.ones_like(weights)], dim=-1)
    total, size = sum_groups(tallies, assignment, length, valid).unbind(dim=-1)
    size = size.detach().clamp_min(1)
    merged = sum_groups(features, assignment, length, valid)
    return merged / size.unsqueeze(-1).to(merged.dtype), total / size


def sum_groups(values: Tensor, groups: Tensor, length: int, valid: Tensor | None = None) -> Tensor:
    """Sum values [B, N, D] into [B, length, D] by their index in `groups` [B, N]."""
    batch, _, width = values.shape
    rows = groups + torch.arange(batch, device=groups.device).unsqueeze(1) * length
    if valid is not None:
        rows = rows.masked_fill(~valid, batch * length)  # a spare row, dropped below
    sums = values.new_zeros(batch * length + 1, width)
    if values.is_cuda and not torch.is_grad_enabled():
        # CUDA's index_add_ adds in no fixed order, and a last bit can change the next merges.
        sums.index_put_((rows.flatten(),), values.flatten(0, 1), accumulate=True)
    else:
        sums.index_add_(0, rows.flatten(), values.flatten(0, 1))
    return sums[:-1].view(batch, length, width)
