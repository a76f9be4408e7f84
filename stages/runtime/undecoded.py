"""Pictures that are still JPEGs, so that one which the frozen cache holds is never decoded."""

from dataclasses import dataclass

import torch

from model.inputs import Frame, Picture
from model.preprocessing import resized
from pipeline.shards.decoding import decode_sample


@dataclass(frozen=True)
class UndecodedPicture(Picture):
    """Its `pixels` are empty."""

    jpeg: bytes

    @classmethod
    def of(cls, jpeg: bytes, frame: Frame) -> "UndecodedPicture":
        return cls(torch.empty(3, 0, 0, dtype=torch.uint8), frame, jpeg)


def decoded(picture: Picture) -> Picture:
    if not isinstance(picture, UndecodedPicture):
        return picture
    return resized(decode_sample(picture.jpeg), picture.frame)
