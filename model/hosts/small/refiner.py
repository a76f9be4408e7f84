"""Tightens a regressed box on the pixels around it, which are far finer than a token.

It learns from true boxes that are moved at random, so a few labels give it many examples.
"""

import torch
from torch import Tensor, nn

from ... import boxes
from ...ops.tensors import to_device

CROP = (48, 128)  # samples down and across
ZOOM_OUT = (1.8, 2.6)  # the crop's width and height, in the box's
CHANNELS, EDGE_CHANNELS = 24, 32
PHRASE_GAIN, EDGE_SHARPNESS = 0.1, 3
CENTRE_JITTER, LOG_SIZE_JITTER = (0.12, 0.25), 0.25  # standard deviations, in the box's sides
FLAT_CROP_SPREAD = 5.0  # in grey levels; keeps the noise of a blank crop small


class Refiner(nn.Module):
    def __init__(self, text_width: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(3, CHANNELS // 2, 4, stride=2, padding=1), nn.GELU()),
            *(nn.Conv2d(CHANNELS // 2, CHANNELS, 3, stride=(1, 2), padding=1), nn.GELU()),
            *(nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1), nn.GELU()),
        )
        self.phrase = nn.Linear(text_width, 2 * CHANNELS)
        self.edges = nn.ModuleList(_edge_finder() for _ in "xy")

    def forward(self, pixels: Tensor, rows: Tensor, xyxy: Tensor, phrase: Tensor) -> Tensor:
        """New boxes [B, 4]. For `pixels` and `rows`, see `sample`."""
        centre, size = boxes.xyxy_to_cxcywh(xyxy).split(2, dim=-1)
        reach = size / 2 * to_device(ZOOM_OUT, xyxy.device)
        crops = sample(pixels, rows, torch.cat([centre - reach, centre + reach], dim=-1))
        spread = crops.std(dim=(1, 2, 3), keepdim=True) + FLAT_CROP_SPREAD
        features = self.features((crops - crops.mean(dim=(2, 3), keepdim=True)) / spread)
        edges, asked = [], PHRASE_GAIN * self.phrase(phrase).unsqueeze(-1)
        for finder, grid, zoom in zip(
            self.edges, (features, features.mT), ZOOM_OUT[::-1], strict=True
        ):
            # The left and right edges are sought in the box's own rows, and so on.
            margin = int(grid.shape[2] * (1 - 1 / zoom) / 2)
            band = grid[:, :, margin:-margin]
            place = torch.linspace(-1, 1, band.shape[-1], device=band.device)
            profile = torch.cat([band.mean(dim=2), band.amax(dim=2)], dim=1) + asked
            logits = finder(torch.cat([profile, 2 * place.expand(band.shape[0], 1, -1)], dim=1))
            edges.append((EDGE_SHARPNESS * logits).softmax(dim=-1) @ place)
        corners = centre.unsqueeze(1) + torch.stack(edges, dim=-1) * reach.unsqueeze(1)
        return torch.cat([corners.amin(dim=1), corners.amax(dim=1)], dim=-1)


def jitter(xyxy: Tensor) -> Tensor:
    """A box as far off as the regressor's are."""
    centre, size = boxes.xyxy_to_cxcywh(xyxy).split(2, dim=-1)
    centre = centre + torch.randn_like(size) * size * to_device(CENTRE_JITTER, xyxy.device)
    size = size * (torch.randn_like(size) * LOG_SIZE_JITTER).exp()
    return boxes.cxcywh_to_xyxy(torch.cat([centre, size], dim=-1))


@torch.no_grad()
def sample(pixels: Tensor, rows: Tensor, xyxy: Tensor) -> Tensor:
    """Bilinear crops [B, 3, *CROP] of boxes in fractions of their pictures.

    `pixels` are those of `Patches`, and `rows` [B, 3] gives each box's picture, and that one's
    columns and rows of patches.
    """
    count, patch = pixels.shape[1:3]

    def taps(axis: int) -> tuple[Tensor, Tensor]:
        steps = torch.linspace(0, 1, CROP[1 - axis], device=xyxy.device)
        side = patch * rows[:, 1 + axis, None]
        place = torch.lerp(xyxy[:, axis, None], xyxy[:, 2 + axis, None], steps) * side - 0.5
        place = place.nan_to_num().clamp_min(0).minimum(side - 1)
        low = place.long()
        return torch.stack([low, (low + 1).minimum(side - 1)]), place - low

    (xs, across), (ys, down) = taps(0), taps(1)
    starts = (count * rows[:, :1] + ys // patch * rows[:, 1:2]) * patch**2 + ys % patch * patch
    offsets = xs // patch * patch**2 + xs % patch
    places = starts[:, None, :, :, None] + offsets[None, :, :, None, :]
    corners = pixels.view(-1, 3).index_select(0, places.flatten()).view(*places.shape, 3).float()
    lines = torch.lerp(corners[0], corners[1], down[:, :, None, None])
    return torch.lerp(lines[0], lines[1], across[:, None, :, None]).permute(0, 3, 1, 2)


def _edge_finder() -> nn.Module:
    """Along one axis, each place's logits of being the near edge and the far one."""
    return nn.Sequential(
        *(nn.Conv1d(2 * CHANNELS + 1, EDGE_CHANNELS, 5, padding=2), nn.GELU()),
        *(nn.Conv1d(EDGE_CHANNELS, EDGE_CHANNELS, 5, padding=4, dilation=2), nn.GELU()),
        nn.Conv1d(EDGE_CHANNELS, 2, 1, bias=False),
    )
