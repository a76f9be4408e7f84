"""The original Vision Transformer."""

from typing import Any

from torch import Tensor, nn

from ..config import ModelConfig
from ..inputs import Normalisation, Patches
from ..parts.patches import embed_patches
from ..parts.trunk import Trunk
from ..parts.vit import VitTrunk
from . import Encoders

MODEL_TYPES = ("vit",)


class PlainVitTrunk(VitTrunk):
    special = 1

    def __init__(self, config: ModelConfig, encoder: Any, normalisation: Normalisation) -> None:
        # Found by type, because transformers has moved the list of layers between versions.
        layers = next(part for part in encoder.modules() if isinstance(part, nn.ModuleList))
        super().__init__(config, encoder, layers)
        self.normalisation = normalisation
        encoder.layernorm.requires_grad_(config.frozen_vision_layers < self.depth)
        encoder.pooler.requires_grad_(False)  # no host reads it

    def embed(self, pictures: Patches) -> Tensor:
        own = self.vision_encoder.embeddings
        projection, positions = own.patch_embeddings.projection, own.position_embeddings[0]
        cls_token = own.cls_token[0] + positions[:1]
        return embed_patches(pictures, projection, cls_token, positions[1:], self.normalisation)

    def normalise(self, patches: Tensor) -> Tensor:
        return self.vision_encoder.layernorm(patches)

    def attend(
        self, layer: Any, tokens: Tensor, mask: Tensor | None, *_: Any
    ) -> tuple[Tensor, Tensor]:
        projections = [part for part in layer.attention.modules() if isinstance(part, nn.Linear)]
        attended, keys = self.self_attention(projections, layer.layernorm_before(tokens), mask)
        return tokens + attended, keys

    def mlp(self, layer: Any, tokens: Tensor) -> Tensor:
        return tokens + layer.mlp(layer.layernorm_after(tokens))


def build(config: ModelConfig, encoders: Encoders) -> Trunk:
    encoder = encoders.load("vision_encoder")
    # Google's ViTs take 0.5 and DINO's take ImageNet's, so the checkpoint has to say which.
    if not hasattr(encoder.config, "image_mean"):
        stated = encoders.preprocessing("vision_encoder")
        # Kept in its config, which a saved model holds.
        encoder.config.image_mean = stated.get("image_mean", [0.5] * 3)
        encoder.config.image_std = stated.get("image_std", [0.5] * 3)
    normalisation = Normalisation(tuple(encoder.config.image_mean), tuple(encoder.config.image_std))
    return PlainVitTrunk(config, encoder, normalisation)
