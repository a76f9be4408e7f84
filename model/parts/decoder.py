"""The cascade decoder: one query reads the text, then the picture, stage after stage."""

import torch
from torch import Tensor, nn

from ..attbalance import attention_log_probabilities
from ..boxes import xyxy_to_cxcywh
from ..config import ModelConfig
from ..coverage import Coverage
from ..tensors import at_least_fp32
from .positions import sine_positions

PRIOR_MARGIN = 1e-3


class SingleQueryAttention(nn.Module):
    """Multi-head attention for one query, which need not project every key and value.

    The key projection moves onto the query, and the value projection after the sum. A key
    bias would shift all of a head's logits alike, so there is none.
    """

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, query: Tensor, keys: Tensor, values: Tensor, valid: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The result [B, D], and the scaled logits [B, heads, N] before masking."""
        by_head = (self.heads, -1)
        query = self.query(query).unflatten(-1, by_head)
        query = query * query.shape[-1] ** -0.5
        query = torch.einsum("bhk,hkd->bhd", query, self.key.weight.unflatten(0, by_head))
        logits = at_least_fp32(query @ keys.mT)
        shares = self.dropout(logits.masked_fill(~valid.unsqueeze(1), -torch.inf).softmax(dim=-1))
        mixed = shares @ values
        result = torch.einsum("bhd,hkd->bhk", mixed, self.value.weight.unflatten(0, by_head))
        result = result + shares.sum(dim=-1, keepdim=True) * self.value.bias.unflatten(0, by_head)
        return self.output(result.flatten(1)), logits


class Stage(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.text_attention = SingleQueryAttention(width, config.heads, config.dropout)
        self.picture_attention = SingleQueryAttention(width, config.heads, config.dropout)
        self.feedforward = nn.Sequential(
            nn.Linear(width, config.feedforward), nn.ReLU(), nn.Linear(config.feedforward, width)
        )
        self.text_norm = nn.LayerNorm(width)
        self.picture_norm = nn.LayerNorm(width)
        self.final_norm = nn.LayerNorm(width)

    def forward(
        self,
        query: Tensor,
        positions: Tensor,
        text: tuple[Tensor, Tensor, Tensor],
        picture: tuple[Tensor, Tensor, Tensor],
    ) -> tuple[Tensor, Tensor]:
        """`text` and `picture` are each (keys, values, valid)."""
        words = self.text_norm(self.text_attention(query + positions[0], *text)[0])
        seen, logits = self.picture_attention(words + positions[1], *picture)
        query = self.picture_norm(query + seen)
        return self.final_norm(query + self.feedforward(query)), logits


class CascadeDecoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.box_prior = config.box_prior == "attention"
        self.stages = nn.ModuleList(Stage(config) for _ in range(config.stages))
        self.norm = nn.LayerNorm(width)
        corners = nn.Linear(width, 4)
        self.box_head = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), corners
        )
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        if self.box_prior:
            nn.init.zeros_(corners.weight)
        self.query_positions = nn.Parameter(torch.randn(2, width))

    def forward(
        self, visual: Tensor, coverage: Coverage, text: Tensor, text_valid: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each stage's box [stages, B, 4] and attention logits [stages, B, heads, N]."""
        positions = coverage.average(sine_positions(coverage.patch_boxes, visual.shape[-1]))
        picture = (visual + positions, visual, coverage.valid)
        query = visual.new_zeros(len(visual), visual.shape[-1])
        queries, logits = [], []
        for stage in self.stages:
            query, seen = stage(query, self.query_positions, (text, text, text_valid), picture)
            queries.append(query)
            logits.append(seen)
        attention = torch.stack(logits)
        # Half precision would place a box only to the nearest few pixels.
        with torch.autocast(visual.device.type, enabled=False):
            raw = self.box_head(self.norm(at_least_fp32(torch.stack(queries))))
            if self.box_prior:
                raw = raw + attended_box(attention, coverage).logit(PRIOR_MARGIN)
            return raw.sigmoid(), attention


def attended_box(logits: Tensor, coverage: Coverage) -> Tensor:
    """The box (cxcywh) that has the attention's mean and variance, were it filled evenly."""
    centre, size = xyxy_to_cxcywh(coverage.patch_boxes).split(2, dim=-1)
    moments = coverage.average(torch.cat([centre, centre**2 + size**2 / 12], dim=-1))
    shares = attention_log_probabilities(logits, coverage.valid).exp()
    mean, square = torch.einsum("sbn,bnk->sbk", shares, moments.to(shares.dtype)).split(2, dim=-1)
    return torch.cat([mean, (12 * (square - mean**2)).clamp_min(PRIOR_MARGIN**2).sqrt()], dim=-1)
