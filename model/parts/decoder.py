"""The cascade decoder: one query reads the text, then the picture, stage after stage."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..config import ModelConfig
from ..coverage import Coverage
from .attention import SingleQueryAttention, as_bias, attend, by_head, feedforward, xavier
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
        positions: Sequence[Tensor],
        text: tuple[Tensor, Tensor, Tensor],
        picture: tuple[Tensor, Tensor, Tensor],
    ) -> tuple[Tensor, Tensor]:
        """`text` and `picture` are each keys, values and a mask. The text's are projected."""
        own = self.text_attention
        asked = own.query(query + positions[0]).unflatten(-1, (own.heads, 1, -1))
        words = self.text_norm(own.output(attend(asked, *text, own.dropout).squeeze(1)))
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
        picture = (keys + positions, values, as_bias(coverage.valid, keys))
        query = keys.new_zeros(keys.shape[0], keys.shape[-1])
        queries, logits = [], []
        # The words are few, so every stage's keys and values are projected ahead.
        readers: list[Any] = [stage.text_attention for stage in self.stages]
        heads = readers[0].heads
        text_keys = by_head([each.key for each in readers], text, heads, text.is_cpu)
        text_values = by_head([each.value for each in readers], text, heads, text.is_cpu)
        bias = as_bias(text_valid, keys)
        query_positions = self.query_positions.unsqueeze(1).expand(-1, *query.shape).unbind()
        for stage, *words in zip(self.stages, text_keys, text_values, strict=True):
            query, attention_logits = stage(query, query_positions, (*words, bias), picture)
            queries.append(query)
            logits.append(attention_logits)
        attention = torch.stack(logits)
        return self.box_head(self.norm(torch.stack(queries)), attention, coverage), attention
