"""VLTVG: TransVG's visual encoder, verification, a context encoder and the cascade decoder."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from ..coverage import Coverage
from ..encoders import Encoders
from ..encoders.resnet import DetrTrunk
from ..host import Encoded, Host, HostOutput, Plans
from ..inputs import Batch
from ..parts.attention import Attention, xavier
from ..parts.decoder import CascadeDecoder
from ..parts.positions import sine_code
from ..parts.text import load_text_encoder, read_text
from ..parts.trunk import TrunkHost, build_trunk

TEXT_LAYERS = 4


class Verification(nn.Module):
    """Scores each cell [B, N, 1] by how well it agrees with the text that it attends to."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.text_side = nn.Linear(config.width, config.width)
        self.picture_side = nn.Linear(config.width, config.width)
        self.scale = nn.Parameter(torch.tensor([1.0]))
        self.sigma = nn.Parameter(torch.tensor([0.5]))

    def forward(self, cells: Tensor, text: Tensor, text_valid: Tensor) -> Tensor:
        attended = self.text_side(self.attention(cells, text, text, text_valid))
        cosine = functional.cosine_similarity(attended, self.picture_side(cells), dim=-1)
        return (self.scale * torch.exp(-((1 - cosine) ** 2) / (2 * self.sigma**2))).unsqueeze(-1)


class ContextEncoder(nn.Module):
    """Self-attention that the text guides, with a term for each pair's offset."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.text_attention = Attention(config)
        self.attention = Attention(config)
        self.grid = config.position_grid

    def forward(
        self, cells: Tensor, valid: Tensor, columns: Tensor, text: Tensor, text_valid: Tensor
    ) -> Tensor:
        """`columns` [B] is the width of each row's grid."""
        guided = cells + self.text_attention(cells, text, text, text_valid)
        query, key = self.attention.project(guided, guided)
        bias = self._offset_logits(query, columns).masked_fill(~valid[:, None, None], -torch.inf)
        return self.attention.mix(query, key, cells, bias)

    def _offset_logits(self, query: Tensor, columns: Tensor) -> Tensor:
        _, heads, count, head_width = query.shape
        offsets = torch.arange(-self.grid, self.grid + 1, device=query.device)
        table = sine_code(offsets * (2 * math.pi / self.grid), heads * head_width // 2)
        places, columns = torch.arange(count, device=query.device), columns.unsqueeze(1)
        terms = []
        # Rows pass through the first half of the key projection's inputs, columns the second.
        halves = self.attention.key.weight.chunk(2, dim=1)
        for cell, half in zip((places // columns, places % columns), halves, strict=True):
            keys = (half @ table.T.to(half.dtype)).unflatten(0, (heads, head_width))
            distance = (cell.unsqueeze(2) - cell.unsqueeze(1)).clamp(
                -self.grid, self.grid
            ) + self.grid
            terms.append((query @ keys).gather(3, distance.unsqueeze(1).expand(-1, heads, -1, -1)))
        return (terms[0] + terms[1]) * head_width**-0.5


class Vltvg(TrunkHost):
    def __init__(self, config: ModelConfig, encoders: Encoders) -> None:
        super().__init__(config, build_trunk(config, encoders, DetrTrunk))
        self.text_encoder = load_text_encoder(config, encoders)
        text_width = self.text_encoder.config.hidden_size
        self.trunk.attach([self.trunk.depth], text_width)
        self.text_projection = nn.Linear(text_width, config.width)
        self.verification, self.context = Verification(config), ContextEncoder(config)
        xavier(self.verification)
        xavier(self.context)
        self.cell_norm, self.context_norm = nn.LayerNorm(config.width), nn.LayerNorm(config.width)
        self.decoder = CascadeDecoder(config)

    def ground(
        self, batch: Batch, encoded: Sequence[Encoded], plans: Plans | None = None
    ) -> HostOutput:
        valid = batch.token_valid
        states = read_text(self.text_encoder, batch, output_hidden_states=True)
        text = torch.stack(states.hidden_states[1:][-TEXT_LAYERS:]).mean(dim=0)
        levels, merges = self.trunk.finish(batch, encoded, text, plans)
        level, words = levels[self.trunk.depth], self.text_projection(text)
        # Offsets need the whole grid, so a merged token returns to each of its cells.
        cells = level.coverage.spread(level.gated(level.patches))
        coverage = Coverage.unmerged(level.coverage.patch_boxes)
        columns = batch.layout.grids[batch.owner_index, 1]
        context = self.context(cells, coverage.valid, columns, words, valid)
        keys = self.cell_norm(cells) + self.context_norm(context)
        keys = keys * self.verification(cells, words, valid)
        boxes, logits = self.decoder(keys, cells, coverage, words, valid)
        return HostOutput(boxes, logits, coverage, merges)


def build(config: ModelConfig, encoders: Encoders) -> Host:
    return Vltvg(config, encoders)
