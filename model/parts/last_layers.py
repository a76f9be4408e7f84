"""The ToB paper's encoders: a vision transformer, read at its last k layers, and a text encoder."""

from collections.abc import Sequence

from torch import Tensor

from ..config import ModelConfig
from ..encoders import Encoders
from ..host import Encoded, Merge, Plans
from ..inputs import Batch
from .stream import Level, check_depth
from .text import load_text_encoder, read_text
from .trunk import TrunkHost, build_trunk
from .vit import VitTrunk


class LastLayersHost(TrunkHost):
    compiles_whole = True

    def __init__(self, config: ModelConfig, encoders: Encoders, layers: int) -> None:
        trunk = build_trunk(config, encoders, VitTrunk)
        super().__init__(config, trunk)
        self.text_encoder = load_text_encoder(config, encoders)
        self.text_width = self.text_encoder.config.hidden_size
        check_depth("fusion_layers", layers, trunk.depth)
        read = range(trunk.depth - layers + 1, trunk.depth + 1)
        trunk.attach(read, self.text_width)

    def read(
        self, batch: Batch, encoded: Sequence[Encoded], plans: Plans | None
    ) -> tuple[Tensor, list[Level], list[Merge]]:
        """The words, the last k layers, and the merges that led to them."""
        text = read_text(self.text_encoder, batch)[0]
        levels, merges = self.trunk.finish(batch, encoded, text, plans)
        return text, list(levels.values()), merges
