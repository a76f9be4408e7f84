"""Detects every object of the classes that the labels name, whatever the phrase.

It scores two kinds of box for each class: one of its own for each cell of a grid twice as fine as
the tokens', and the frozen detector's, which are tighter on everyday things.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ... import boxes
from ...host import Encoded
from ...ops.cpu_linear import linear
from ...ops.tensors import to_device, zero_linear
from ...parts.patches import cell_centres
from . import units
from .detector import class_logits
from .layout import GEOMETRY_TERMS, geometry

WIDTH, PIXEL_WIDTH, BLOCKS = 64, 32, 2
FINER = 2  # cells along a token's side
PIXEL_STRIDE = 16  # of the three convolutions together
START_LOGIT, START_SIZE, LARGEST_LOG_SIZE = -4.6, 3.0, 4.0  # a chance of 1%; the size is in cells
LEVEL_GAIN, CORRECTION_GAIN = 0.5, 0.1  # these damp a wide input, and a change to a good box
CLASS_GAIN, TRUST_SPEED = 3.0, 3.0  # and these speed up what starts far from its goal
FAINTEST_LOGIT, FAINT_LOGIT = -12.0, -5.0  # the detector's: no evidence at all, and next to none
# At the start: how far a cell trusts the detector, its boxes trust it, and they trust their cell.
START_TRUST = ((0.3,), (0.7,), (0.5,))
HINTS, BOX_TERMS = 6, 3  # the inputs of `_hints`, and those that `_score_boxes` adds to geometry
BY_CLASS = ("cell_classes", "box_classes", "trust")  # the weights with a row for each class


class Candidates(NamedTuple):
    """One picture's boxes: each cell's, and then each of the detector's."""

    xyxy: Tensor  # [K, 4]
    logits: Tensor  # [K, classes], of the IoU with a thing of that class
    centres: Tensor  # [cells, 2]
    cell: Tensor  # [2], a cell's size
    opinion: Tensor  # of the detector's boxes; see `Proposals`


class Proposals(NamedTuple):
    """The detector's boxes, on the grid."""

    xyxy: Tensor  # [N, 4]
    opinion: Tensor  # [N, classes]: its logits, over `FAINT_LOGIT`
    homes: Tensor  # [N], the cell of each one's centre
    shift: Tensor  # [N, 1], the detector's own


class ClassHead(nn.Module):
    queries: Tensor

    def __init__(self, queries: Tensor, level_width: int, patch: int, dropout: float) -> None:
        """`queries` [classes, T] are the detector's embeddings of the names."""
        super().__init__()
        self.register_buffer("queries", queries)
        self.patch, classes = patch, len(queries)
        self.levels = nn.Linear(level_width, (FINER**2 + 1) * WIDTH)
        self.pixels = nn.Sequential(
            *(nn.Conv2d(3, PIXEL_WIDTH // 2, 4, stride=4), nn.GELU()),
            *(nn.Conv2d(PIXEL_WIDTH // 2, PIXEL_WIDTH, 3, stride=2, padding=1), nn.GELU()),
            *(nn.Conv2d(PIXEL_WIDTH, WIDTH, 3, stride=2, padding=1), nn.GroupNorm(1, WIDTH)),
        )
        self.hints = nn.Linear(HINTS, WIDTH)
        self.blocks = nn.ModuleList(_block() for _ in range(BLOCKS))
        self.evidence = nn.Linear(GEOMETRY_TERMS + BOX_TERMS, WIDTH)
        self.mix = nn.Sequential(nn.GELU(), nn.Linear(2 * WIDTH, WIDTH), nn.GELU())
        self.cell_classes, self.box_classes = (zero_linear(WIDTH, classes) for _ in range(2))
        self.cell_box, self.correction = zero_linear(WIDTH, 4), zero_linear(WIDTH, 4)
        self.trust = nn.Parameter(torch.zeros(classes, len(START_TRUST)))
        self.dropout = nn.Dropout(dropout)

    def forward(self, encoded: Encoded, rows: int, columns: int) -> Candidates:
        shape, device = (FINER * rows, FINER * columns), self.queries.device
        centres = cell_centres(*shape, device).flip(-1)
        cell = 2 * centres[0]
        theirs = self._proposals(encoded, shape, cell)

        # Dropping the weight's columns drops channels, without a copy of the features.
        weight = self.levels.weight * self.dropout(torch.ones_like(self.levels.weight[0]))
        levels = LEVEL_GAIN * linear(encoded["levels"].float(), weight, self.levels.bias)
        tokens, finer = levels.split((WIDTH, FINER**2 * WIDTH), dim=-1)
        grid = functional.pixel_shuffle(finer.T.reshape(1, -1, rows, columns), FINER)
        pixels = encoded["pixels"].unflatten(0, (rows, columns)).transpose(1, 2)
        pixels = pixels.reshape(1, rows * self.patch, -1, 3).permute(0, 3, 1, 2)
        pixels = self.pixels(units.PIXEL(pixels))
        if self.patch != FINER * PIXEL_STRIDE:
            pixels = _average_pool(pixels, shape)
        grid = grid + pixels
        grid = grid + self.hints(_hints(theirs, centres, cell)).T.view(1, -1, *shape)
        for block in self.blocks:
            grid = grid + block(grid)
        cells = functional.gelu(functional.group_norm(grid, 1))[0].flatten(1).T

        trust = to_device(START_TRUST, device) + TRUST_SPEED * self.trust.T
        shift, size = self.cell_box(cells).split(2, dim=-1)
        size = size.clamp(-LARGEST_LOG_SIZE, LARGEST_LOG_SIZE).exp() * START_SIZE * cell
        xyxy = boxes.cxcywh_to_xyxy(torch.cat([centres + shift * cell, size], dim=-1))
        logits = CLASS_GAIN * self.cell_classes(cells) + trust[0] * _opinion_near(theirs, shape)

        homes = theirs.homes
        agreement = boxes.iou(theirs.xyxy, xyxy.detach()[homes]).unsqueeze(1)
        their_xyxy, their_logits = self._score_boxes(theirs, tokens, cells[homes], agreement)
        their_logits += trust[1] * theirs.opinion + trust[2] * agreement * logits.detach()[homes]
        logits = START_LOGIT + torch.cat([logits, their_logits])
        return Candidates(torch.cat([xyxy, their_xyxy]), logits, centres, cell, theirs.opinion)

    @torch.no_grad()
    def inherit(self, old: "ClassHead", rows: dict[int, int]) -> None:
        """Take another head's weights. `rows` gives its number for each class that both have."""
        for (name, weight), theirs in zip(self.named_parameters(), old.parameters(), strict=True):
            if name.startswith(BY_CLASS):
                weight[list(rows)] = theirs[list(rows.values())]
            else:
                weight.copy_(theirs)

    def _proposals(self, encoded: Encoded, shape: tuple[int, int], cell: Tensor) -> Proposals:
        xyxy, shift_scale = encoded["boxes"].float(), encoded["shift_scale"].float()
        logits = class_logits(encoded["classes"].float() @ self.queries.T, shift_scale)
        column, row = (boxes.xyxy_to_cxcywh(xyxy)[:, :2] / cell).long().unbind(dim=-1)
        homes = row.clamp(0, shape[0] - 1) * shape[1] + column.clamp(0, shape[1] - 1)
        opinion = logits.clamp_min(FAINTEST_LOGIT) - FAINT_LOGIT
        return Proposals(xyxy, opinion, homes, shift_scale[:, :1])

    def _score_boxes(
        self, theirs: Proposals, tokens: Tensor, cells: Tensor, agreement: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The detector's boxes, moved to where the labels draw them, and what the labels teach."""
        likeliest = units.OPINION(theirs.opinion.amax(dim=1, keepdim=True))
        terms = [geometry(theirs.xyxy), units.IOU(agreement), likeliest, units.SHIFT(theirs.shift)]
        states = self.mix(torch.cat([tokens + self.evidence(torch.cat(terms, -1)), cells], dim=-1))
        shift, growth = (CORRECTION_GAIN * self.correction(states)).split(2, dim=-1)
        centre, size = boxes.xyxy_to_cxcywh(theirs.xyxy).split(2, dim=-1)
        corrected = torch.cat([centre + shift * size, size * growth.exp()], dim=-1)
        return boxes.cxcywh_to_xyxy(corrected), CLASS_GAIN * self.box_classes(states)


def _average_pool(grid: Tensor, shape: tuple[int, int]) -> Tensor:
    """`adaptive_avg_pool2d`, which an export would fix to the shape that it traced."""
    for new in shape:
        old = grid.shape[-2]
        cells, rows = (torch.arange(n, device=grid.device) for n in (new, old))
        cells = cells.unsqueeze(1)
        inside = ((rows + 1) * new > cells * old) & (rows * new < (cells + 1) * old)
        grid = (inside / inside.sum(dim=1, keepdim=True) @ grid).mT
    return grid


def _hints(theirs: Proposals, centres: Tensor, cell: Tensor) -> Tensor:
    """[cells, HINTS]: the detector's likeliest box that has its centre in each cell."""
    likeliest, homes = theirs.opinion.amax(dim=1, keepdim=True), theirs.homes.unsqueeze(1)
    best = torch.full_like(centres[:, :1], -torch.inf).scatter_reduce(0, homes, likeliest, "amax")
    centre, size = boxes.xyxy_to_cxcywh(theirs.xyxy).split(2, dim=-1)
    sides = (size / cell / START_SIZE).clamp_min(boxes.TINY_SIDE).log()
    terms = [(centre - centres[theirs.homes]) / cell, sides, torch.ones_like(likeliest)]
    hints = torch.cat([*terms, units.OPINION(likeliest)], dim=-1)
    hints = hints * likeliest.sigmoid() * (likeliest == best[theirs.homes])
    return hints.new_zeros(centres.shape[0], HINTS).index_add(0, theirs.homes, hints)


def _opinion_near(theirs: Proposals, shape: tuple[int, int]) -> Tensor:
    """[cells, classes]: the best of the boxes whose centres lie in a cell or beside it."""
    opinion, homes = theirs.opinion, theirs.homes.unsqueeze(1).expand_as(theirs.opinion)
    at_home = opinion.new_zeros(shape[0] * shape[1], opinion.shape[1])
    at_home = at_home.scatter_reduce(0, homes, opinion, "amax").T.view(1, -1, *shape)
    return functional.max_pool2d(at_home, 3, stride=1, padding=1)[0].flatten(1).T


def _block() -> nn.Module:
    return nn.Sequential(nn.GroupNorm(1, WIDTH), nn.GELU(), nn.Conv2d(WIDTH, WIDTH, 3, padding=1))
