"""The cascade decoder: one query reads the text, then the picture, stage after stage."""

import torch
from torch import Tensor, nn

from ..config import ModelConfig
from ..coverage import Coverage
from .attention import SingleQueryAttention, feedforward, xavier
from .box_head import BoxHead
from .positions import sine_positions


class Stage(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.text_attention = SingleQueryAttention(config)
        self.picture_attention = SingleQueryAttention(config)
        self.feedforward = feedforward(config.width, config.feedforward)
        self.text_norm = nn.LayerNorm(config.width)
        self.picture_norm = nn.LayerNorm(config.width)
        self.final_norm = nn.LayerNorm(config.width)

    def forward(
        self,
        query: Tensor,
        positions: Tensor,
        text: tuple[Tensor, Tensor, Tensor],
        picture: tuple[Tensor, Tensor, Tensor],
    ) -> tuple[Tensor, Tensor]:
        """`text` and `picture` are each (keys, values, valid)."""
        words = self.text_norm(self.text_attention(query + positions[0], *text)[0])
        attended, logits = self.picture_attention(words + positions[1], *picture)
        query = self.picture_norm(query + attended)
        return self.final_norm(query + self.feedforward(query)), logits


class CascadeDecoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.stages = nn.ModuleList(Stage(config) for _ in range(config.stages))
        self.norm = nn.LayerNorm(config.width)
        self.box_head = BoxHead(config)
        xavier(self)
        self.box_head.start_at_prior()
        self.query_positions = nn.Parameter(torch.empty(2, config.width))
        for position in self.query_positions.detach().split(1):  # each is a table of one row
            nn.init.xavier_uniform_(position)

    def forward(
        self, keys: Tensor, values: Tensor, coverage: Coverage, text: Tensor, text_valid: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each stage's box [stages, B, 4] and attention logits [stages, B, heads, N]."""
        positions = coverage.average(sine_positions(coverage.patch_boxes, keys.shape[-1]))
        picture = (keys + positions, values, coverage.valid)
        query = keys.new_zeros(keys.shape[0], keys.shape[-1])
        queries, logits = [], []
        for stage in self.stages:
            query, attention_logits = stage(
                query, self.query_positions, (text, text, text_valid), picture
            )
            queries.append(query)
            logits.append(attention_logits)
        attention = torch.stack(logits)
        return self.box_head(self.norm(torch.stack(queries)), attention, coverage), attention
