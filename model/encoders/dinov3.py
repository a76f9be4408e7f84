"""DINOv3's vision transformers, whose only positions are rotary (RoPE)."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from ..inputs import IMAGENET, Patches
from ..parts.patches import embed_patches
from ..parts.stream import TokenStream
from ..parts.trunk import Trunk
from ..parts.vit import VitTrunk
from . import Encoders

MODEL_TYPES = ("dinov3_vit",)


class Dinov3Trunk(VitTrunk):
    normalisation = IMAGENET

    def __init__(self, config: ModelConfig, encoder: Any) -> None:
        layers = next(part for part in encoder.modules() if isinstance(part, nn.ModuleList))
        super().__init__(config, encoder, layers)
        self.special = 1 + encoder.config.num_register_tokens
        encoder.norm.requires_grad_(config.frozen_vision_layers < self.depth)
        encoder.embeddings.mask_token.requires_grad_(False)  # it would get no gradient

    def embed(self, pictures: Patches) -> Tensor:
        own = self.vision_encoder.embeddings
        special = torch.cat([own.cls_token[0], own.register_tokens[0]])
        return embed_patches(pictures, own.patch_embeddings, special, None, self.normalisation)

    def normalise(self, patches: Tensor) -> Tensor:
        return self.vision_encoder.norm(patches)

    def attention_extras(self, stream: TokenStream) -> tuple[Tensor, ...]:
        """The angles [B, 1, special + N, K]. A merged token lies at the mean of its patches."""
        config = self.vision_encoder.config
        count = config.hidden_size // config.num_attention_heads // 4  # of frequencies on an axis
        frequencies = config.rope_theta ** -(torch.arange(count, device=stream.device) / count)
        angles = 2 * math.pi * (2 * stream.centres() - 1).unsqueeze(-1) * frequencies
        # An angle of 0 leaves the special tokens as they are.
        return (functional.pad(angles.flatten(2).tile(2), (0, 0, self.special, 0)).unsqueeze(1),)

    def attend(
        self, layer: Any, tokens: Tensor, mask: Tensor | None, *extras: Any
    ) -> tuple[Tensor, Tensor]:
        (angles,), own = extras, layer.attention
        cos, sin = angles.cos(), angles.sin()

        def rotate(heads: Tensor) -> Tensor:
            first, second = heads.chunk(2, dim=-1)
            return (heads * cos + torch.cat([-second, first], dim=-1) * sin).to(heads.dtype)

        projections = (own.q_proj, own.k_proj, own.v_proj, own.o_proj)
        attended, keys = self.self_attention(projections, layer.norm1(tokens), mask, rotate)
        return tokens + layer.drop_path(layer.layer_scale1(attended)), keys

    def mlp(self, layer: Any, tokens: Tensor) -> Tensor:
        return tokens + layer.drop_path(layer.layer_scale2(layer.mlp(layer.norm2(tokens))))


def build(config: ModelConfig, encoders: Encoders) -> Trunk:
    return Dinov3Trunk(config, encoders.load("vision_encoder"))
