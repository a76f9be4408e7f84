"""CLIP-VG: frozen CLIP, read at four depths, and TransVG's fusion."""

from collections.abc import Sequence

import torch
from torch import nn
from transformers import CLIPTextModelWithProjection

from ..config import ModelConfig
from ..encoders import Encoders
from ..encoders.clip import NOT_TEXT, ClipTrunk
from ..host import Encoded, Host, HostOutput, Plans
from ..inputs import IMAGENET, Batch
from ..parts.fusion import RegFusion
from ..parts.text import load_text_encoder
from ..parts.trunk import TrunkHost, build_trunk


class ClipVg(TrunkHost):
    compiles_whole = True

    def __init__(self, config: ModelConfig, encoders: Encoders) -> None:
        encoders.require("text_encoder", "clip", "clip_text_model")
        trunk = build_trunk(config, encoders, ClipTrunk)
        trunk.normalisation = IMAGENET  # as published, and not CLIP's own
        super().__init__(config, trunk)
        self.text_encoder = load_text_encoder(
            config, encoders, kind=CLIPTextModelWithProjection, unused=NOT_TEXT
        )
        text_width, depth = self.text_encoder.config.projection_dim, trunk.depth
        self.depths = [max(1, depth * thirds // 3) for thirds in range(4)]  # 1, 4, 8, 12
        trunk.attach(self.depths, text_width)
        self._position_table().requires_grad_(True)
        self.visual_projection = nn.Linear(len(self.depths) * trunk.width, config.width)
        self.text_projection = nn.Linear(text_width, config.width)
        self.fusion = RegFusion(config, [config.position_grid], special=1)

    def pretrained_parameters(self) -> list[nn.Parameter]:
        # The one CLIP weight that trains does so at the new parts' rate.
        table = self._position_table()
        return [weight for weight in super().pretrained_parameters() if weight is not table]

    def ground(
        self, batch: Batch, encoded: Sequence[Encoded], plans: Plans | None = None
    ) -> HostOutput:
        states = self.text_encoder(batch.token_ids)  # causal, so no word sees the padding after it
        text = self.text_encoder.text_projection(states.last_hidden_state)
        by_depth, merges = self.trunk.finish(batch, encoded, text, plans)
        levels = [by_depth[depth] for depth in self.depths]
        final = levels[-1].coverage
        # Joining along channels needs equal lengths, so earlier layers pool onto the last tokens.
        pooled = [final.adopt(level.coverage, level.gated(level.patches)) for level in levels]
        visual = self.visual_projection(torch.cat(pooled, dim=-1))
        first = self.visual_projection(torch.cat([level.special for level in levels], dim=-1))
        words = self.text_projection(text)
        boxes, logits, coverage = self.fusion(words, batch.token_valid, [(visual, final)], first)
        return HostOutput(boxes, logits, coverage, merges)

    def _position_table(self) -> nn.Parameter:
        return self.get_parameter("trunk.vision_encoder.embeddings.position_embedding.weight")


def build(config: ModelConfig, encoders: Encoders) -> Host:
    return ClipVg(config, encoders)
