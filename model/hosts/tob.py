"""The ToB paper's model: DINOv2 with Token Blurring, BERT, and a cascade decoder."""

from collections.abc import Sequence

import torch
from torch import nn

from ..config import ModelConfig
from ..coverage import Coverage
from ..encoders import Encoders
from ..host import Encoded, Host, HostOutput, Plans
from ..inputs import Batch
from ..parts.attention import xavier
from ..parts.decoder import CascadeDecoder
from ..parts.stream import check_depth
from ..parts.text import load_text_encoder, read_text
from ..parts.trunk import TrunkHost
from ..parts.vit import Dinov2Trunk


class Tob(TrunkHost):
    def __init__(self, config: ModelConfig, encoders: Encoders) -> None:
        encoders.require("vision_encoder", "dinov2")
        trunk = Dinov2Trunk(config, encoders.load("vision_encoder"))
        super().__init__(config, trunk)
        self.text_encoder = load_text_encoder(config, encoders)
        text_width = self.text_encoder.config.hidden_size
        check_depth("fusion_layers", config.fusion_layers, trunk.depth)
        trunk.attach(range(trunk.depth - config.fusion_layers + 1, trunk.depth + 1), text_width)
        # The level embedding is this projection's bias.
        self.visual_projection = nn.Linear(trunk.width, config.width, bias=False)
        self.level_embedding = nn.Parameter(torch.zeros(config.fusion_layers, config.width))
        self.text_projection = nn.Linear(text_width, config.width)
        xavier(self.visual_projection)
        xavier(self.text_projection)
        self.decoder = CascadeDecoder(config)

    def ground(
        self, batch: Batch, encoded: Sequence[Encoded], plans: Plans | None = None
    ) -> HostOutput:
        text = read_text(self.text_encoder, batch)[0]
        levels, merges = self.trunk.finish(batch, encoded, text, plans)
        projected = [
            level.gated(self.visual_projection(self.trunk.normalise(level.patches))) + embedding
            for level, embedding in zip(levels.values(), self.level_embedding, strict=True)
        ]
        visual, words = torch.cat(projected, dim=1), self.text_projection(text)
        coverage = Coverage.concatenate([level.coverage for level in levels.values()])
        boxes, logits = self.decoder(visual, visual, coverage, words, batch.token_valid)
        return HostOutput(boxes, logits, coverage, merges)


def build(config: ModelConfig, encoders: Encoders) -> Host:
    return Tob(config, encoders)
