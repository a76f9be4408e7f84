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
        return at_least_fp32(dot_products(*_sets(unit)))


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
    of_a, of_b = _sets(weights.to(scores.dtype))
    of_a, of_b = of_a.unsqueeze(2), of_b.unsqueeze(1)
    # Eq. 5 less its constant alpha, which changes no ranking.
    if pair_weight == "max":
        scores.mul_(1 - alpha).sub_(of_a.maximum(of_b), alpha=alpha)
    else:
        scores.mul_(1 - alpha).addcmul_(of_a.sqrt(), of_b.sqrt(), value=-alpha)
    if valid is not None:
        padding_a, padding_b = _sets(~valid)
        scores.masked_fill_(padding_b.unsqueeze(1), -torch.inf)
    best, partner = scores.max(dim=-1)
    if valid is not None:
        best = best.masked_fill(padding_a, -torch.inf)
    # The tokens of A with the best partners leave.
    order = best.argsort(dim=-1, descending=True, stable=True)
    by_rank = torch.arange(order.shape[1], device=order.device) >= quotas.unsqueeze(1)
    stays = by_rank.scatter(1, order, by_rank)
    if valid is not None:
        stays = stays | (best == -torch.inf)
    set_a = torch.arange(0, weights.shape[1], 2, device=order.device).expand_as(order)
    staying = torch.ones_like(weights, dtype=torch.bool).scatter(1, set_a, stays)

    # Number the tokens that stay, and give each that leaves its partner's number.
    staying = staying if valid is None else valid & staying
    numbers = staying.cumsum(dim=1) - 1
    of_a, of_b = _sets(numbers)
    assignment = numbers.scatter(1, set_a, of_a.where(stays, of_b.gather(1, partner)))
    if valid is None:
        return assignment
    # Padding takes the places after a row's real tokens.
    after_real = staying.sum(dim=1, keepdim=True) + (~valid).cumsum(dim=1) - 1
    return torch.where(valid, assignment, after_real.clamp_max(length - 1))


def merge_tokens(
    features: Tensor, weights: Tensor, assignment: Tensor, length: int, valid: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Eq. 6 and 7: the plain mean of each group's features, and of its weights."""
    valid = torch.ones_like(weights, dtype=torch.bool) if valid is None else valid
    means = mean_groups(weights.unsqueeze(-1), assignment, length, valid)
    return mean_groups(features, assignment, length, valid), means.squeeze(-1)


def mean_groups(values: Tensor, groups: Tensor, length: int, valid: Tensor | None = None) -> Tensor:
    """Without `valid`, no group may be empty."""
    counted = sum_groups(functional.pad(values, (0, 1), value=1), groups, length, valid)
    sizes = counted[..., -1:].detach()
    return counted[..., :-1] / (sizes if valid is None else sizes.clamp_min(1))


def sum_groups(values: Tensor, groups: Tensor, length: int, valid: Tensor | None = None) -> Tensor:
    """Sum values [B, N, D] into [B, length, D] by their index in `groups` [B, N]."""
    batch, _, width = values.shape
    rows = groups.add(torch.arange(batch, device=groups.device).unsqueeze(1), alpha=length)
    if valid is not None:
        rows = rows.masked_fill(~valid, batch * length)  # a spare row, dropped below
    sums = values.new_zeros(batch * length + (valid is not None), width)
    if values.is_cuda and not torch.is_grad_enabled():
        # CUDA's index_add_ adds in no fixed order, and a last bit can change the next merges.
        sums.index_put_((rows.flatten(),), values.flatten(0, 1), accumulate=True)
    else:
        sums.index_add_(0, rows.flatten(), values.flatten(0, 1))
    return (sums if valid is None else sums[:-1]).view(batch, length, width)


def _sets(tokens: Tensor) -> list[Tensor]:
    """The even ones of [B, N, ...], and the odd ones."""
    if not torch.compiler.is_compiling():
        return [tokens[:, ::2], tokens[:, 1::2]]
    # A view's strides would have one graph compiled for odd lengths and another for even ones.
    places = (torch.arange(start, tokens.shape[1], 2, device=tokens.device) for start in (0, 1))
    return [tokens.index_select(1, each) for each in places]
