"""Keeps the output of frozen vision layers on disk, so that they run once for each view."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from model.host import Encoded, Host
from model.inputs import Frame, Picture
from model.precision import autocast
from model.tensors import to_device
from pipeline.common.atomic import write_atomically
from stages.settings.full import Settings


def why_not_cached(host: Host, settings: Settings) -> str | None:
    train = settings.train
    if train.views == "online" or train.min_scale < 1 or settings.model.padding == "keep":
        return "pictures are drawn anew in each epoch"
    if any(weight.requires_grad for weight in host.picture_parameters()):
        return "model.frozen_vision_layers does not reach the layer where the text first acts"
    return None


class FrozenCache:
    """Entries are named by their content, so runs share them and none can be stale."""

    def __init__(self, host: Host, root: Path, precision: str) -> None:
        self.host, self.precision = host, precision
        self.device = next(host.parameters()).device
        # ToMe's r is a share of the full square, and would not show in so small a probe.
        digest = hashlib.sha256(repr((host.config.rival, host.config.image_size)).encode())
        for weight in host.picture_parameters():
            digest.update(weight.detach().cpu().contiguous().numpy().data)
        # Any change to the code or settings that matters shows in the output for a fixed picture.
        width, height = 3 * host.patch, 2 * host.patch
        pixels = (torch.arange(3 * height * width) % 251).to(torch.uint8).view(3, height, width)
        probe = Picture(pixels, Frame(width, height, 0, 0, width, height))
        digest.update(self._encode(probe))
        self.folder = root / digest.hexdigest()[:16]
        self.folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, pictures: Sequence[Picture]) -> list[Encoded]:
        """What `host.encode_pictures` gives for these pictures, which are on the CPU."""
        return [
            {
                name: _floats_as(torch.float32, to_device(v, self.device))
                for name, v in entry.items()
            }
            for entry in map(self._get, pictures)
        ]

    def _get(self, picture: Picture) -> Encoded:
        digest = hashlib.sha256(picture.pixels.permute(1, 2, 0).contiguous().numpy().data)
        digest.update(repr(picture.frame).encode())
        path = self.folder / f"{digest.hexdigest()[:32]}.safetensors"
        try:
            return load(path.read_bytes())
        except (OSError, SafetensorError):  # absent, or cut short by a crash
            content = self._encode(picture)
        write_atomically(path, content)
        return load(content)

    @torch.no_grad()
    def _encode(self, picture: Picture) -> bytes:
        # One at a time, so that an entry's last bits never depend on which run wrote it.
        self.host.eval()
        with autocast(self.precision, self.device):
            (encoded,) = self.host.encode_pictures([picture.to(self.device)])
        self.host.train()
        return save({name: _floats_as(torch.float16, v).cpu() for name, v in encoded.items()})


def _floats_as(dtype: torch.dtype, values: Tensor) -> Tensor:
    return values.to(dtype) if values.is_floating_point() else values
