"""Keeps the output of frozen vision layers on disk, so that they run once for each view."""

import hashlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from model.host import Host
from model.inputs import Frame, Picture
from model.precision import autocast
from model.tensors import to_device
from stages.errors import UsageError


class FrozenCache:
    """Entries are named by their content, so runs share them and none can be stale."""

    def __init__(self, host: Host, root: Path, precision: str) -> None:
        if any(weight.requires_grad for weight in host.picture_parameters()):
            raise UsageError(
                "train.cache_frozen needs model.frozen_vision_layers to reach the first of "
                "model.tob.layers, or the last layer when ToB is off"
            )
        self.host, self.precision = host, precision
        self.device = next(host.parameters()).device
        digest = hashlib.sha256()
        for weight in host.picture_parameters():
            digest.update(weight.detach().cpu().contiguous().numpy().data)
        # Any change to the code or settings that matters shows in the output for a fixed picture.
        width, height = 3 * host.patch, 2 * host.patch
        pixels = (torch.arange(3 * height * width) % 251).to(torch.uint8).view(3, height, width)
        probe = Picture(pixels, Frame(width, height, 0, 0, width, height))
        digest.update(self._encode(probe).tobytes())
        self.folder = root / digest.hexdigest()[:16]
        self.folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, pictures: Sequence[Picture]) -> list[Tensor]:
        """What `host.encode_pictures` gives for these pictures, which are on the CPU."""
        return [to_device(torch.from_numpy(self._get(p)), self.device).float() for p in pictures]

    def _get(self, picture: Picture) -> np.ndarray:
        digest = hashlib.sha256(picture.pixels.permute(1, 2, 0).contiguous().numpy().data)
        digest.update(repr(picture.frame).encode())
        path = self.folder / f"{digest.hexdigest()[:32]}.npy"
        try:
            return np.load(path)
        except (OSError, ValueError, EOFError):  # absent, or cut short by a crash
            encoded = self._encode(picture)
        handle, partial = tempfile.mkstemp(dir=self.folder)
        try:
            with os.fdopen(handle, "wb") as file:
                np.save(file, encoded)
            Path(partial).replace(path)
        finally:
            Path(partial).unlink(missing_ok=True)
        return encoded

    @torch.no_grad()
    def _encode(self, picture: Picture) -> np.ndarray:
        # One at a time, so that an entry's last bits never depend on which run wrote it.
        with autocast(self.precision, self.device):
            (encoded,) = self.host.encode_pictures([picture.to(self.device)])
        return encoded.half().cpu().numpy()
