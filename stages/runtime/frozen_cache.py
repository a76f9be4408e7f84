"""Keeps the output of frozen vision layers on disk, so that they run once for each view."""

import hashlib
import inspect
import io
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from model.host import Encoded, Host
from model.inputs import Frame, Picture
from model.ops.precision import autocast
from model.ops.tensors import to_device
from model.preprocessing import resized
from pipeline.common.atomic import write_atomically
from pipeline.common.source_code import code_digest
from pipeline.shards.decoding import decode_sample
from stages.runtime.undecoded import UndecodedPicture, decoded
from stages.settings.full import Settings

# The code and the libraries between a JPEG's bytes and the pixels that the host is given.
DECODING_CODE: tuple[Callable[..., object], ...] = (decode_sample, resized, decoded)
DECODING_LIBRARIES = ("pillow", "simplejpeg", "torch")
CACHED = "cached_features"  # in a training record: whether the run used this cache


def why_not_cached(host: Host, settings: Settings) -> str | None:
    train = settings.train
    if train.views == "online" or train.min_scale < 1 or settings.model.padding == "keep":
        return "pictures are drawn anew in each epoch"
    if any(weight.requires_grad for weight in host.picture_parameters()):
        return "model.frozen_vision_layers does not reach the layer where the text first acts"
    return None


class FrozenCache:
    """Runs share its entries, and none can be stale.

    An entry is named by its JPEG's bytes and its frame, so a hit decodes nothing. The folder is
    named by all that turns those into features: the decoding, the weights and the host.
    """

    def __init__(self, host: Host, root: Path, precision: str, adds: bool = True) -> None:
        """Unless it `adds`, it gives the same features and writes nothing."""
        self.host, self.precision, self.adds = host, precision, adds
        self.device = next(host.parameters()).device
        # The probe below is too small for ToMe to merge in, so its settings are hashed as well.
        digest = hashlib.sha256(repr((host.config.rival, host.config.image_size)).encode())
        for weight in host.picture_parameters():
            digest.update(weight.detach().cpu().contiguous().numpy().data)
        digest.update(code_digest("".join(inspect.getsource(f) for f in DECODING_CODE)).encode())
        digest.update(repr([version(library) for library in DECODING_LIBRARIES]).encode())
        # A change to the host's code or settings shows in its output for a fixed picture.
        digest.update(self._encode(_probe(3 * host.patch, 2 * host.patch)))
        self.folder = root / digest.hexdigest()[:16]
        self._mark_used()

    def __call__(self, pictures: Sequence[Picture]) -> list[Encoded]:
        """What `host.encode_pictures` gives for these pictures, which are on the CPU."""
        self._mark_used()
        return [
            {
                name: _floats_as(torch.float32, to_device(v, self.device))
                for name, v in entry.items()
            }
            for entry in map(self._get, pictures)
        ]

    def fill(self, pictures: Sequence[Picture]) -> None:
        for picture in pictures:
            if not self._path(picture).exists():
                self._get(picture)

    def _mark_used(self) -> None:
        """Its modification time tells a folder in use from one that may be freed."""
        if self.adds:
            self.folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError, PermissionError):  # a colleague's is only read
            os.utime(self.folder)

    def _path(self, picture: Picture) -> Path:
        if isinstance(picture, UndecodedPicture):
            digest = hashlib.sha256(picture.jpeg)
        else:
            digest = hashlib.sha256(picture.pixels.permute(1, 2, 0).contiguous().numpy().data)
        digest.update(repr(picture.frame).encode())
        return self.folder / f"{digest.hexdigest()[:32]}.safetensors"

    def _get(self, picture: Picture) -> Encoded:
        path = self._path(picture)
        try:
            return load(path.read_bytes())
        except (OSError, SafetensorError):  # absent, or cut short by a crash
            content = self._encode(picture)
        if self.adds:
            write_atomically(path, content)
        return load(content)

    @torch.no_grad()
    def _encode(self, picture: Picture) -> bytes:
        # One at a time, so that an entry's last bits never depend on which run wrote it.
        was_training = self.host.training
        self.host.eval()
        with autocast(self.precision, self.device):
            (encoded,) = self.host.encode_pictures([decoded(picture).to(self.device)])
        self.host.train(was_training)
        return save({name: _floats_as(torch.float16, v).cpu() for name, v in encoded.items()})


def _probe(width: int, height: int) -> Picture:
    pixels = (np.arange(2 * height * 2 * width * 3) % 251).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels.reshape(2 * height, 2 * width, 3)).save(file, "JPEG")
    return UndecodedPicture.of(file.getvalue(), Frame(width, height, 0, 0, width, height))


def _floats_as(dtype: torch.dtype, values: Tensor) -> Tensor:
    return values.to(dtype) if values.is_floating_point() else values
