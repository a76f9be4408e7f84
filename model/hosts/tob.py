"""The ToB paper's model: a vision transformer with Token Blurring, BERT, and a decoder."""

from collections.abc import Sequence

import torch
from torch import nn

from ..coverage import Coverage
from ..encoders import Encoders
from ..host import Encoded, Host, HostOutput, Plans
from ..inputs import Batch
from ..parts.attention import xavier
from ..parts.decoder import CascadeDecoder
from ..parts.last_layers import LastLayersHost
from .settings import TobSettings


class Tob(LastLayersHost):
    """The paper's: a cascade decoder reads the levels side by side."""

    def __init__(self, config: TobSettings, encoders: Encoders) -> None:
        super().__init__(config, encoders, config.fusion_layers)
        # The level embedding is this projection's bias.
        self.visual_projection = nn.Linear(self.trunk.width, config.width, bias=False)
        self.level_embedding = nn.Parameter(torch.zeros(config.fusion_layers, config.width))
        self.text_projection = nn.Linear(self.text_width, config.width)
        xavier(self.visual_projection)
        xavier(self.text_projection)
        self.decoder = CascadeDecoder(config)

    def ground(
        self, batch: Batch, encoded: Sequence[Encoded], plans: Plans | None = None
    ) -> HostOutput:
        text, levels, merges = self.read(batch, encoded, plans)
        patches = self.trunk.normalise(torch.cat([level.patches for level in levels], dim=1))
        by_level = self.visual_projection(patches).split([x.coverage.length for x in levels], dim=1)
        parts = zip(levels, by_level, self.level_embedding.unbind(), strict=True)
        visual = torch.cat([level.gated(own) + embedding for level, own, embedding in parts], dim=1)
        words = self.text_projection(text)
        coverage = Coverage.concatenate([level.coverage for level in levels])
        boxes, logits = self.decoder(visual, visual, coverage, words, batch.token_valid)
        return HostOutput(boxes, logits, coverage, merges)


def build(config: TobSettings, encoders: Encoders) -> Host:
    return Tob(config, encoders)
