"""From a query's state to a box."""

import torch
from torch import Tensor, nn

from ..attbalance import attention_log_probabilities
from ..boxes import xyxy_to_cxcywh
from ..config import ModelConfig
from ..coverage import Coverage
from ..tensors import at_least_fp32, without_autocast

PRIOR_MARGIN = 1e-3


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
                raw = raw + attended_box(logits, coverage).logit(PRIOR_MARGIN)
            return raw.sigmoid()


def attended_box(logits: Tensor, coverage: Coverage) -> Tensor:
    """The box (cxcywh) that has the attention's mean and variance, were it filled evenly."""
    centre, size = xyxy_to_cxcywh(coverage.patch_boxes).split(2, dim=-1)
    moments = coverage.average(torch.cat([centre, centre**2 + size**2 / 12], dim=-1))
    shares = attention_log_probabilities(logits, coverage.valid).exp()
    mean, square = torch.einsum("sbn,bnk->sbk", shares, moments.to(shares.dtype)).split(2, dim=-1)
    return torch.cat([mean, (12 * (square - mean**2)).clamp_min(PRIOR_MARGIN**2).sqrt()], dim=-1)
