"""The reductions that the ToB paper compares with. Neither reads the text."""

import torch
from torch import Tensor
from torch.nn import functional

from ..layout import TOE_STRIDE
from ..ops.tensors import at_least_fp32, without_autocast
from .blurring import Round, match, pair_similarity

TOE_ROUNDS = 2


@torch.no_grad()
def plan_tome(keys: Tensor, this: Round, valid: Tensor | None = None) -> Tensor:
    """Token Merging: each patch's output index [B, N].

    `keys` [B, 1 + N, K] are the attention keys averaged over the heads, with [CLS] first. It
    counts as an A token and never merges. The surviving A tokens come first, then B.
    """
    batch, count, _ = keys.shape
    real = torch.ones(batch, count, dtype=torch.bool, device=keys.device)
    real[:, 0] = False
    if valid is not None:
        real[:, 1:] = valid
    quotas, length = this[0], 1 + this[1]
    no_weights = keys.new_zeros(batch, count)
    in_order = match(pair_similarity(keys), no_weights, (quotas, length), 0.0, real)
    # ToB's matching keeps the tokens in order. ToMe's order is by set, so sort the outputs.
    is_b = (torch.arange(count, device=keys.device) % 2).expand(batch, count)  # [B, 1 + N]
    unfilled = in_order.new_full((batch, length), -1)  # [B, N after]
    # 0 for a surviving A token, 1 for an output that holds a B token, -1 for padding.
    output_set = unfilled.scatter_reduce(1, in_order, is_b.masked_fill(~real, -1), "amax")
    padding_last = output_set.masked_fill(output_set < 0, 2)
    new_index = padding_last.argsort(dim=1, stable=True).argsort(dim=1)  # [B, N after]
    return new_index.gather(1, in_order[:, 1:])


@torch.no_grad()
def plan_toe(features: Tensor, wanted: Tensor, valid: Tensor | None = None) -> Tensor:
    """Token Expansion: each token's output index [B, N], leaving `wanted[row]` in each row.

    It keeps every fourth token, adds in two rounds those least like any kept one, and merges
    each of the rest into the kept token that it is most like.
    """
    batch, count, _ = features.shape
    places = torch.arange(count, device=features.device).expand(batch, count)
    real = torch.ones_like(places, dtype=torch.bool) if valid is None else valid
    with without_autocast(features.device):
        unit = functional.normalize(at_least_fp32(features), dim=-1)
        similarity = unit @ unit.mT
    kept = real & (places % TOE_STRIDE == 0)

    def nearest_kept() -> tuple[Tensor, Tensor]:
        return similarity.masked_fill(~kept.unsqueeze(1), -torch.inf).max(dim=-1)

    for rounds_left in range(TOE_ROUNDS, 0, -1):
        adding = (wanted - kept.sum(dim=1)) // rounds_left
        closeness = nearest_kept()[0].nan_to_num().masked_fill(kept | ~real, torch.inf)
        kept = kept | (closeness.argsort(dim=1, stable=True).argsort(dim=1) < adding.unsqueeze(1))
    return (kept.cumsum(dim=1) - 1).gather(1, torch.where(kept, places, nearest_kept()[1]))
