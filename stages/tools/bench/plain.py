"""The papers' way, written plainly: the yardstick for the model and for the loader."""

import io
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance
from torch import Tensor, nn

from model.boxes import cxcywh_to_xyxy, generalised_iou, xyxy_to_cxcywh
from model.encoders import Encoders
from model.inputs import IMAGENET
from model.ops.precision import autocast
from model.ops.tensors import to_device

CROP_SHORT_SIDES, SMALLEST_CROP, LARGEST_CROP = (400, 500, 600), 384, 600
CLIP = 0.1
POSITION_WORDS = ("left", "right", "top", "bottom", "middle")


class PlainBaseline(nn.Module):
    """Stock DINOv2 and BERT and a cascade decoder, on one padded square for each expression."""

    def __init__(self, encoders: Encoders, precision: str) -> None:
        super().__init__()
        self.config: Any = encoders.config
        self.tokenizer, self.precision = encoders.tokenizer, precision
        encoders.require("vision_encoder", "dinov2")
        self.vision: Any = encoders.load("vision_encoder")
        self.text: Any = encoders.load("text_encoder")
        width, heads, inner = self.config.width, self.config.heads, self.config.feedforward
        self.visual_projection = nn.Linear(self.vision.config.hidden_size, width)
        self.text_projection = nn.Linear(self.text.config.hidden_size, width)
        self.stages: Any = nn.ModuleList(
            nn.ModuleList(
                [
                    nn.MultiheadAttention(width, heads, batch_first=True),
                    nn.MultiheadAttention(width, heads, batch_first=True),
                    nn.Sequential(nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width)),
                ]
            )
            for _ in range(self.config.stages)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 4)

    @torch.no_grad()
    def forward(self, jpegs: Sequence[bytes], phrases: Sequence[str]) -> Tensor:
        return self.boxes(*self.prepare(jpegs, phrases))[-1].cpu()

    def prepare(self, jpegs: Sequence[bytes], phrases: Sequence[str]) -> tuple[Tensor, ...]:
        side = self.config.image_size
        pixels = torch.stack([on_square(_long_side(_open(jpeg), side), side) for jpeg in jpegs])
        length = {"max_length": self.config.max_text_tokens, "truncation": True}
        tokens = self.tokenizer(list(phrases), padding="max_length", return_tensors="pt", **length)
        return pixels, tokens.input_ids, tokens.attention_mask

    def boxes(self, *prepared: Tensor) -> Tensor:
        """Each stage's, as [stages, B, 4]."""
        device, queries = self.head.weight.device, []
        pixels, ids, mask = (to_device(each, device) for each in prepared)
        with autocast(self.precision, device):
            states = self.vision(pixels, output_hidden_states=True).hidden_states
            visual = self.visual_projection(torch.cat(states[-self.config.fusion_layers :], dim=1))
            text = self.text_projection(self.text(ids, attention_mask=mask)[0])
            query = torch.zeros_like(text[:, :1])
            for text_attention, visual_attention, mlp in self.stages:
                words = self.norm(text_attention(query, text, text, need_weights=False)[0])
                attended = visual_attention(words, visual, visual, need_weights=False)[0]
                query = self.norm(query + attended)
                query = self.norm(query + mlp(query))
                queries.append(query[:, 0])
            return self.head(torch.stack(queries)).float().sigmoid()

    def step(
        self, optimizer: torch.optim.Optimizer, chunks: int, target_xyxy: Tensor, *prepared: Tensor
    ) -> None:
        """L1 and GIoU on each stage's box, and no AttBalance."""
        for target, *chunk in zip(
            *(t.chunk(chunks) for t in (target_xyxy, *prepared)), strict=True
        ):
            boxes, target = self.boxes(*chunk), to_device(target, self.head.weight.device)
            distance = (boxes - xyxy_to_cxcywh(target)).abs().sum(dim=-1)
            (5 * distance - 2 * generalised_iou(cxcywh_to_xyxy(boxes), target)).mean().backward()
        nn.utils.clip_grad_norm_(self.parameters(), CLIP)
        optimizer.step()
        optimizer.zero_grad()


def augment_with_pillow(jpeg: bytes, phrase: str, side: int, rng: random.Random) -> Tensor:
    """The picture work of TransVG's training recipe, for one expression."""
    image = _open(jpeg)
    if not any(word in phrase for word in POSITION_WORDS) and rng.random() < 0.5:
        image = _scaled(image, rng.choice(CROP_SHORT_SIDES) / min(image.size))
        width, height = (rng.randint(SMALLEST_CROP, min(n, LARGEST_CROP)) for n in image.size)
        left, top = rng.randint(0, image.width - width), rng.randint(0, image.height - height)
        image = image.crop((left, top, left + width, top + height))
    image = _long_side(image, max(side // 2, side - 32 * rng.randint(0, 6)))
    if rng.random() < 0.8:
        for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
            image = change(image).enhance(rng.uniform(0.6, 1.4))
    if rng.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return on_square(image, side)


def on_square(image: Image.Image, side: int) -> Tensor:
    pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float().div(255)
    mean, std = torch.tensor(IMAGENET)[:, :, None, None]
    canvas = torch.zeros(3, side, side)
    canvas[:, : image.height, : image.width] = pixels.sub_(mean).div_(std)
    return canvas


def _open(jpeg: bytes) -> Image.Image:
    return Image.open(io.BytesIO(jpeg)).convert("RGB")


def _long_side(image: Image.Image, side: int) -> Image.Image:
    return _scaled(image, side / max(image.size))


def _scaled(image: Image.Image, factor: float) -> Image.Image:
    width, height = (max(1, round(n * factor)) for n in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR)
