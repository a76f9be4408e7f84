"""Turns pictures and phrases into a host's inputs, alike for training and prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn import functional

from .config import ModelConfig
from .frames import Frame, fit_frame
from .inputs import Batch, Patches, Picture
from .layout import Layout, lay_out

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def resized(rgb: np.ndarray, frame: Frame) -> Picture:
    """A uint8 [height, width, 3] array, at its size in `frame`."""
    # With the batch axis added first, torch sees channels-last memory and makes no planar copy.
    pixels = torch.from_numpy(np.require(rgb, requirements=["C", "W"]))[None].permute(0, 3, 1, 2)
    size = (frame.height, frame.width)
    return Picture(
        functional.interpolate(pixels, size, mode=frame.resample, antialias=True)[0], frame
    )


@dataclass(frozen=True)
class Preprocessor:
    config: ModelConfig
    patch: int  # a canvas's sides are multiples of this
    tokenizer: "PreTrainedTokenizerBase"

    def frame(
        self, width: int, height: int, scale: float = 1.0, rng: np.random.Generator | None = None
    ) -> Frame:
        return fit_frame(self.config, self.patch, width, height, scale, rng)

    def picture(
        self, rgb: np.ndarray, scale: float = 1.0, rng: np.random.Generator | None = None
    ) -> Picture:
        """Resize a uint8 [height, width, 3] array and give it its frame."""
        return resized(rgb, self.frame(rgb.shape[1], rgb.shape[0], scale, rng))

    def batch(
        self, pictures: Sequence[Picture], owners: list[int], phrases: Sequence[str]
    ) -> Batch:
        tokens = self.tokenizer(
            list(phrases),
            padding="longest" if self.config.padding in ("drop", "area") else "max_length",
            truncation=True,
            max_length=self.config.max_text_tokens,
            split_special_tokens=True,  # a phrase that says "[SEP]" is still only text
            return_attention_mask=True,
            return_token_type_ids=False,
        )
        # transformers would visit each number in Python to make these.
        ids = torch.from_numpy(np.array(tokens["input_ids"], np.int64))
        valid = torch.from_numpy(np.array(tokens["attention_mask"], bool))
        return Batch(pictures, owners, ids, valid, torch.tensor(owners), self.layout(pictures))

    def layout(self, pictures: Sequence[Picture]) -> Layout:
        frames = [picture.frame for picture in pictures]
        return lay_out(self.config, self.patch, frames).map(torch.from_numpy)

    def cut(self, batch: Batch) -> Batch:
        """With its pictures as `Patches`, which the host would else have to cut."""
        return replace(batch, pictures=Patches.of(batch.pictures, self.patch, batch.layout))

    def truncated(self, phrases: Sequence[str]) -> list[bool]:
        """Which phrases are longer than the model reads."""
        limit = self.config.max_text_tokens
        options = {"truncation": True, "max_length": limit + 1, "split_special_tokens": True}
        options |= {"return_attention_mask": False, "return_token_type_ids": False}
        parts = (list(phrases[n : n + 4096]) for n in range(0, len(phrases), 4096))
        return [
            len(ids) > limit for part in parts for ids in self.tokenizer(part, **options).input_ids
        ]


def truncation_note(count: int, kind: str, config: ModelConfig) -> str:
    return (
        f"{count:,} {kind} phrase(s) were truncated to {config.max_text_tokens} tokens "
        "(model.max_text_tokens), so the model does not read their ends."
    )
