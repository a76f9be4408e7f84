"""TransVG: any vision encoder, BERT, and the [REG] fusion transformer."""

from collections.abc import Sequence

from torch import nn

from ..config import ModelConfig
from ..encoders import Encoders
from ..host import Encoded, Host, HostOutput, Plans
from ..inputs import Batch
from ..parts.fusion import RegFusion
from ..parts.text import load_text_encoder, read_text
from ..parts.trunk import TrunkHost, build_trunk
from ..parts.vit import VitTrunk


class TransVg(TrunkHost):
    def __init__(self, config: ModelConfig, encoders: Encoders) -> None:
        trunk = build_trunk(config, encoders)
        super().__init__(config, trunk)
        self.compiles_whole = isinstance(trunk, VitTrunk)  # a ResNet groups the pictures by shape
        self.text_encoder = load_text_encoder(config, encoders)
        text_width = self.text_encoder.config.hidden_size
        trunk.attach([trunk.depth], text_width)
        self.visual_projection = nn.Linear(trunk.width, config.width)
        self.text_projection = nn.Linear(text_width, config.width)
        self.fusion = RegFusion(config, [config.position_grid])

    def ground(
        self, batch: Batch, encoded: Sequence[Encoded], plans: Plans | None = None
    ) -> HostOutput:
        text = read_text(self.text_encoder, batch)[0]
        levels, merges = self.trunk.finish(batch, encoded, text, plans)
        level = levels[self.trunk.depth]
        visual = self.visual_projection(level.gated(self.trunk.normalise(level.patches)))
        words = self.text_projection(text)
        boxes, logits, coverage = self.fusion(words, batch.token_valid, [(visual, level.coverage)])
        return HostOutput(boxes, logits, coverage, merges)


def build(config: ModelConfig, encoders: Encoders) -> Host:
    return TransVg(config, encoders)
