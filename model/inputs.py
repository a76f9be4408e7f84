"""What a host is given: pictures on their canvases, and tokenised phrases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .frames import Array, Frame, boxes_of_patches, cut_patches, join_patches
from .layout import Layout
from .ops.tensors import to_device


class Normalisation(NamedTuple):
    """What an encoder was trained to take from each RGB channel in 0..1, and to divide it by."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]


IMAGENET = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class Picture:
    pixels: Tensor  # uint8 [3, height, width]; it is normalised on the device
    frame: Frame

    def to(self, device: torch.device) -> "Picture":
        return Picture(to_device(self.pixels, device), self.frame)


@dataclass(frozen=True)
class Patches(Sequence[Picture]):
    """Pictures as one tensor. A network that reads only `pixels` and `layout` can be compiled."""

    frames: Sequence[Frame]
    pixels: Tensor  # uint8 [P, N, patch, patch, 3]
    layout: Layout

    @classmethod
    def of(cls, pictures: Sequence[Picture], patch: int, layout: Layout) -> "Patches":
        frames, first = [picture.frame for picture in pictures], pictures[0].pixels
        rgb = [picture.pixels.permute(1, 2, 0) for picture in pictures]
        layout = layout.map(lambda array: to_device(array, first.device))
        if first.is_cpu:  # NumPy copies short runs of bytes several times faster.
            pixels = torch.from_numpy(cut_patches([each.numpy() for each in rgb], frames, patch))
        else:
            pixels = cut_patches(rgb, frames, patch, first.new_zeros)
        return cls(frames, pixels, layout)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: Any) -> Any:
        return self._whole[index]

    @cached_property
    def _whole(self) -> list[Picture]:
        pairs = zip(self.pixels, self.frames, strict=True)
        return [Picture(join_patches(own, frame).permute(2, 0, 1), frame) for own, frame in pairs]


@dataclass(frozen=True)
class Batch:
    pictures: Sequence[Picture]
    owners: list[int]  # for each phrase, the index of its picture
    token_ids: Tensor  # [B, L]
    token_valid: Tensor  # [B, L]
    owner_index: Tensor  # `owners`, for a network that is to be compiled
    layout: Layout  # of the pictures

    def to(self, device: torch.device) -> "Batch":
        return self.map(lambda tensor: to_device(tensor, device))

    def map(self, move: Callable[[Array], Array]) -> "Batch":
        pictures, layout = self.pictures, self.layout.map(move)
        if isinstance(pictures, Patches):
            pictures = Patches(pictures.frames, move(pictures.pixels), layout)
        else:
            pictures = [replace(picture, pixels=move(picture.pixels)) for picture in pictures]
        ids, valid, owners = map(move, (self.token_ids, self.token_valid, self.owner_index))
        return Batch(pictures, self.owners, ids, valid, owners, layout)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave a loader process with only the pixels as a tensor: each one holds a file open."""
        arrays = self.map(lambda t: t if t.dtype == torch.uint8 and t.numel() else t.numpy())
        return _unpack, tuple(vars(arrays).values())


def _unpack(*fields: Any) -> Batch:
    return Batch(*fields).map(torch.as_tensor)


def normalised_canvases(
    pictures: Sequence[Picture], normalisation: Normalisation = IMAGENET
) -> list[Tensor]:
    """Each picture as float [3, canvas height, canvas width], with zeros around it."""
    return [on_canvas(normalised(each.pixels, normalisation), each.frame) for each in pictures]


def normalised(pixels: Tensor, normalisation: Normalisation) -> Tensor:
    """From uint8 [..., 3, height, width]."""
    terms = [(-mean / std, 1 / (255 * std)) for mean, std in zip(*normalisation, strict=True)]
    shift, scale = to_device(terms, pixels.device).T[:, :, None, None]
    return torch.addcmul(shift, pixels, scale)


def on_canvas(pixels: Tensor, frame: Frame) -> Tensor:
    """A picture's values [3, height, width], with zeros around them."""
    right = frame.canvas_width - frame.width - frame.left
    bottom = frame.canvas_height - frame.height - frame.top
    margins = (frame.left, right, frame.top, bottom)
    return functional.pad(pixels, margins) if any(margins) else pixels


def patch_boxes(frame: Frame, patch: int) -> Tensor:
    return torch.tensor(boxes_of_patches(frame, patch))
