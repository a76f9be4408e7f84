"""For things that the detector does not box, such as a line of print: each token regresses one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ... import boxes
from ...config import ModelConfig
from ...coverage import Coverage
from ...ops.tensors import pad_rows, zero_linear
from ...parts.patches import cell_centres, same_shapes
from . import units
from .choices import UNUSED, Choices

KERNEL = (3, 7)  # wide, as a line of print is
# A box starts two cells wide and tall. Outputs of about unit size are scaled by these.
CENTRE_STEP, START_SIZE, LOGIT_GAIN = (2.0, 1.0), 2.0, 3.0
LARGEST_LOG_SIZE = 4.0
# These damp the wide inputs: the encoder's levels, and the phrase.
LEVEL_GAIN, MODULATION_GAIN = 0.5, 0.3


class GridFeatures(nn.Module):
    """Joins the encoder's levels and mixes neighbours, once a picture and before any merge."""

    def __init__(self, config: ModelConfig, level_width: int) -> None:
        super().__init__()
        width = config.width
        self.projection = nn.Linear(level_width, width)
        self.position = nn.Linear(4, width)
        self.blocks = nn.ModuleList(_block(width, config.dropout) for _ in range(config.stages))
        self.norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, levels: Sequence[Tensor], grids: Sequence[tuple[int, int]]) -> Tensor:
        """[P, most tokens, width], from each picture's [tokens, level width], rows and columns."""
        # Dropping the weight's columns drops channels, without a copy of the features.
        weight = self.projection.weight
        weight = weight * self.dropout(torch.ones_like(weight[0]))
        mixed: dict[int, Tensor] = {}
        for group in same_shapes(grids):
            rows, columns = grids[group[0]]
            place = 2 * cell_centres(rows, columns, weight.device) - 1
            projected = [functional.linear(levels[n], weight, self.projection.bias) for n in group]
            tokens = LEVEL_GAIN * torch.stack(projected)
            tokens = tokens + self.position(torch.cat([place, place**2], -1))
            grid = tokens.unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
            for block in self.blocks:
                grid = grid + block(grid)
            mixed |= zip(group, self.norm(grid.flatten(2).mT), strict=True)
        return pad_rows([mixed[n] for n in range(len(grids))])


class Regressor(nn.Module):
    def __init__(self, width: int, text_width: int) -> None:
        super().__init__()
        self.modulation = nn.Linear(text_width, 2 * width)
        self.head = nn.Sequential(
            nn.GELU(), nn.Linear(width, width), nn.GELU(), zero_linear(width, 6)
        )
        self.prior_gain = nn.Parameter(torch.zeros(()))

    def forward(
        self, tokens: Tensor, coverage: Coverage, phrase: Tensor, prior: Tensor, cell: Tensor
    ) -> Choices:
        """A box for each token.

        `prior` [B, patches] holds the detector's logits of lying on the thing, and `cell` [B, 2] a
        patch's size as fractions of the canvas.
        """
        gain, bias = (MODULATION_GAIN * self.modulation(phrase)).unsqueeze(1).chunk(2, dim=-1)
        logits, shift, size = self.head(tokens * (1 + gain) + bias).split(2, dim=-1)
        cell = cell.unsqueeze(1)
        shift = torch.stack([shift[..., n] * step for n, step in enumerate(CENTRE_STEP)], dim=-1)
        centre = coverage.moments[..., :2] + shift * cell
        size = size.clamp(-LARGEST_LOG_SIZE, LARGEST_LOG_SIZE).exp() * START_SIZE * cell
        prior = (1 + units.SCALAR_SPEED * self.prior_gain) * coverage.average(prior.unsqueeze(-1))
        logits = (LOGIT_GAIN * logits + functional.pad(prior, (0, 1))).masked_fill(
            ~coverage.valid.unsqueeze(-1), UNUSED
        )
        return Choices(boxes.cxcywh_to_xyxy(torch.cat([centre, size], dim=-1)), *logits.unbind(-1))


def _block(width: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(width, width, KERNEL, padding="same", groups=width),
        nn.GroupNorm(1, width),
        nn.Conv2d(width, width, 1),
        nn.GELU(),
        nn.Dropout(dropout / 2),
        nn.Conv2d(width, width, 1),
    )
