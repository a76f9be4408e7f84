"""From a query's state to a box."""

import torch
from torch import Tensor, nn

from ..boxes import evenly_filled
from ..config import ModelConfig
from ..coverage import Coverage
from ..methods.attbalance import attention_log_probabilities
from ..ops.tensors import at_least_fp32, without_autocast

PRIOR_MARGIN = 1e-3
REFOCUS_ROUNDS, INITIAL_EXTENT = 2, 0.35  # the latter as a share of the canvas


class BoxHead(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, self.prior = config.width, config.box_prior == "attention"
        self.hidden = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.output = nn.Linear(width, 4)

    def start_at_prior(self) -> None:
        if self.prior:
            nn.init.zeros_(self.output.weight)
            nn.init.zeros_(self.output.bias)

    def forward(self, queries: Tensor, logits: Tensor | None, coverage: Coverage) -> Tensor:
        """Boxes [S, B, 4] from queries [S, B, D] and their attention logits [S, B, heads, N]."""
        # Half precision would place a box only to the nearest few pixels.
        with without_autocast(queries.device):
            raw = self.output(self.hidden(at_least_fp32(queries)))
            if self.prior and logits is not None:
                # Stray attention inflates the box. The loss should see that; prediction trims it.
                refocus = 0 if self.training else REFOCUS_ROUNDS
                raw = raw + attended_box(logits, coverage, refocus).logit(PRIOR_MARGIN)
            return raw.sigmoid()


def attended_box(logits: Tensor, coverage: Coverage, refocus: int = 0) -> Tensor:
    """The box (cxcywh) that has the attention's mean and variance, were it filled evenly.

    Each of `refocus` rounds fades out attention far from the box so far, starting at the peak.
    """
    moments, log_attention = coverage.moments, attention_log_probabilities(logits, coverage.valid)

    def box_of(scores: Tensor) -> Tensor:
        shares = scores.softmax(dim=-1)
        return evenly_filled(torch.einsum("sbn,bnk->sbk", shares, moments.to(scores.dtype)))

    if not refocus:
        return box_of(log_attention)
    places = moments[None, ..., :2]
    rows = torch.arange(moments.shape[0], device=moments.device)
    middle = places[0, rows, log_attention.argmax(dim=-1)]
    extent = torch.full_like(middle, INITIAL_EXTENT)
    for _ in range(refocus):
        distance = (places - middle.unsqueeze(2)) / extent.unsqueeze(2)
        middle, extent = box_of(log_attention - (distance**4).sum(dim=-1) / 2).split(2, dim=-1)
    return torch.cat([middle, extent], dim=-1)
