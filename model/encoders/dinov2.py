"""DINOv2, with or without registers."""

from typing import Any

import torch
from torch import Tensor, nn

from ..config import ModelConfig
from ..inputs import IMAGENET, Patches
from ..parts.patches import Resampling, embed_patches
from ..parts.trunk import Trunk
from ..parts.vit import VitTrunk
from . import Encoders

MODEL_TYPES = ("dinov2", "dinov2_with_registers")


class Dinov2Trunk(VitTrunk):
    normalisation = IMAGENET

    def __init__(self, config: ModelConfig, encoder: Any) -> None:
        super().__init__(config, encoder, encoder.encoder.layer)
        self.special = 1 + getattr(encoder.config, "num_register_tokens", 0)
        encoder.layernorm.requires_grad_(config.frozen_vision_layers < self.depth)
        # A weight that gets no gradient would stall a run on several processes.
        if encoder.embeddings.mask_token is not None:
            encoder.embeddings.mask_token.requires_grad_(False)

    def embed(self, pictures: Patches) -> Tensor:
        own = self.vision_encoder.embeddings
        projection, positions = own.patch_embeddings.projection, own.position_embeddings[0]
        special, resampling = own.cls_token[0] + positions[:1], Resampling()
        if hasattr(own, "register_tokens"):
            special = torch.cat([special, own.register_tokens[0]])
            resampling = Resampling(antialias=True)
        tokens = embed_patches(
            pictures, projection, special, positions[1:], self.normalisation, resampling
        )
        return own.dropout(tokens)

    def normalise(self, patches: Tensor) -> Tensor:
        return self.vision_encoder.layernorm(patches)

    def attend(
        self, layer: Any, tokens: Tensor, mask: Tensor | None, *_: Any
    ) -> tuple[Tensor, Tensor]:
        # By order, not by name: these four were renamed between transformers 5.0 and 5.27.
        projections = [part for part in layer.attention.modules() if isinstance(part, nn.Linear)]
        attended, keys = self.self_attention(projections, layer.norm1(tokens), mask)
        return _residual(tokens, layer.drop_path(attended), layer.layer_scale1.lambda1), keys

    def mlp(self, layer: Any, tokens: Tensor) -> Tensor:
        update = layer.drop_path(layer.mlp(layer.norm2(tokens)))
        return _residual(tokens, update, layer.layer_scale2.lambda1)


def _residual(tokens: Tensor, update: Tensor, scale: Tensor) -> Tensor:
    # One operation forward, but its backward pass has twice the products.
    return tokens + update * scale if update.requires_grad else tokens.addcmul(update, scale)


def build(config: ModelConfig, encoders: Encoders) -> Trunk:
    return Dinov2Trunk(config, encoders.load("vision_encoder"))
