"""Which parts of the picture each token stands for, however many merges made it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import boxes
from .methods.blurring import sum_groups


class Coverage:
    def __init__(
        self, patch_boxes: Tensor, patch_tokens: Tensor, length: int, areas: Tensor | None = None
    ) -> None:
        self.patch_boxes = patch_boxes  # [B, M, 4], xyxy on the canvas; padding has no area
        self.patch_tokens = patch_tokens  # [B, M], the token that each patch belongs to
        self.length = length  # the number of tokens
        self.patch_area = boxes.area(patch_boxes) if areas is None else areas
        self._token_area: Tensor | None = None

    @classmethod
    def unmerged(cls, patch_boxes: Tensor) -> "Coverage":
        batch, count, _ = patch_boxes.shape
        tokens = torch.arange(count, device=patch_boxes.device).expand(batch, count)
        return cls(patch_boxes, tokens, count)

    @classmethod
    def concatenate(cls, levels: Sequence["Coverage"]) -> "Coverage":
        tokens, length = [levels[0].patch_tokens], levels[0].length
        for level in levels[1:]:
            tokens.append(level.patch_tokens + length)
            length += level.length
        patch_boxes = torch.cat([level.patch_boxes for level in levels], dim=1)
        areas = torch.cat([level.patch_area for level in levels], dim=1)
        return cls(patch_boxes, torch.cat(tokens, dim=1), length, areas)

    def merged(self, assignment: Tensor, length: int) -> "Coverage":
        tokens = assignment.gather(1, self.patch_tokens)
        return Coverage(self.patch_boxes, tokens, length, self.patch_area)

    @property
    def token_area(self) -> Tensor:
        if self._token_area is None:  # `cached_property` takes a lock, which cannot be compiled
            self._token_area = self._sum(self.patch_area.unsqueeze(-1)).squeeze(-1)
        return self._token_area

    @property
    def moments(self) -> Tensor:
        """[B, N, 4]: the means of x, y, x² and y² over each token's points."""
        centre, size = boxes.xyxy_to_cxcywh(self.patch_boxes).split(2, dim=-1)
        return self.average(torch.cat([centre, centre**2 + size**2 / 12], dim=-1))

    @property
    def valid(self) -> Tensor:
        """[B, N]: a token is padding only if all its patches are."""
        return self.token_area > 0

    def average(self, patch_values: Tensor) -> Tensor:
        """Each token's mean [B, N, D] of its patches' values [B, M, D], by area."""
        total = self._sum(patch_values * self.patch_area.unsqueeze(-1))
        return total / self.token_area.clamp_min(boxes.TINY_AREA).unsqueeze(-1)

    def spread(self, token_values: Tensor) -> Tensor:
        """Each patch's copy [B, M, D] of its token's value [B, N, D]."""
        batch, length, _ = token_values.shape
        rows = self.patch_tokens + length * torch.arange(batch, device=token_values.device)[:, None]
        # Several times faster than `take_along_dim`, which indexes every number.
        return token_values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def adopt(self, source: "Coverage", token_values: Tensor) -> Tensor:
        """Values [B, N, D] of another layer's tokens, averaged onto these."""
        return token_values if source is self else self.average(source.spread(token_values))

    def box_mask(self, xyxy: Tensor) -> Tensor:
        """Each token's share [B, N] that lies inside its row's box [B, 4]."""
        inside = self._sum(boxes.intersection(self.patch_boxes, xyxy.unsqueeze(1)).unsqueeze(-1))
        return inside.squeeze(-1) / self.token_area.clamp_min(boxes.TINY_AREA)

    def _sum(self, values: Tensor) -> Tensor:
        return sum_groups(values, self.patch_tokens, self.length)
