"""TransVG's fusion: [REG], the text and the picture in one transformer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from ..coverage import Coverage
from ..ops.tensors import maybe_checkpoint
from .attention import DetrLayer
from .box_head import BoxHead
from .positions import GridPositions


class RegFusion(nn.Module):
    def __init__(self, config: ModelConfig, sides: Sequence[int], special: int = 0) -> None:
        """`sides` holds each visual level's grid, and `special` counts tokens such as [CLS]."""
        super().__init__()
        width = config.width
        self.token = nn.Parameter(torch.randn(1, 1, width))
        self.positions = nn.Parameter(torch.randn(1 + special + config.max_text_tokens, width))
        self.grids = nn.ModuleList(GridPositions(side, width) for side in sides)
        self.layers = nn.ModuleList(DetrLayer(config) for _ in range(config.stages))
        self.box_head = BoxHead(config)
        self.box_head.start_at_prior()
        self.gradient_checkpointing = False

    def forward(
        self,
        text: Tensor,
        text_valid: Tensor,
        levels: Sequence[tuple[Tensor, Coverage]],
        special: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Coverage]:
        """The box [1, B, 4], [REG]'s logits for the visual tokens, and what those cover."""
        coverage = Coverage.concatenate([covered for _, covered in levels])
        first = [self.token.expand(text.shape[0], 1, -1), *([] if special is None else [special])]
        tokens = torch.cat([*first, text, *(visual for visual, _ in levels)], dim=1)
        leading = tokens.shape[1] - coverage.length
        grid_positions = (
            grid(covered) for grid, (_, covered) in zip(self.grids, levels, strict=True)
        )
        positions = torch.cat(
            [self.positions[:leading].expand(text.shape[0], -1, -1), *grid_positions], dim=1
        )
        leading_valid = functional.pad(text_valid, (leading - text.shape[1], 0), value=True)
        valid = torch.cat([leading_valid, coverage.valid], dim=1)
        logits = []
        for layer in self.layers:
            rows = 1 if layer is self.layers[-1] else None  # only [REG] is read afterwards
            tokens, attention_logits = maybe_checkpoint(
                self.gradient_checkpointing, layer, tokens, positions, valid, rows
            )
            logits.append(attention_logits[..., leading:])
        attention = torch.stack(logits)
        return self.box_head(tokens.transpose(0, 1), attention[-1:], coverage), attention, coverage
