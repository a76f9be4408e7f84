"""CLIP's two towers."""

from typing import Any

import transformers
from torch import Tensor, nn

from ..config import ModelConfig
from ..inputs import Batch, Normalisation, Patches
from ..parts.patches import embed_patches
from ..parts.trunk import Trunk
from ..parts.vit import VitTrunk
from . import Encoders

MODEL_TYPES = ("clip", "clip_vision_model")
TEXT_MODEL_TYPES = ("clip", "clip_text_model")
# One checkpoint holds both towers.
NOT_VISION = r"^(text_model|text_projection|visual_projection|logit_scale)|position_ids$"
NOT_TEXT = r"^(vision_model|visual_projection|logit_scale)|position_ids$"


class ClipLayers(VitTrunk):
    """CLIP's transformer block, which SigLIP and OWL-ViT have too."""

    def attend(
        self, layer: Any, tokens: Tensor, mask: Tensor | None, *_: Any
    ) -> tuple[Tensor, Tensor]:
        own = layer.self_attn
        projections = (own.q_proj, own.k_proj, own.v_proj, own.out_proj)
        attended, keys = self.self_attention(projections, layer.layer_norm1(tokens), mask)
        return tokens + attended, keys

    def mlp(self, layer: Any, tokens: Tensor) -> Tensor:
        return tokens + layer.mlp(layer.layer_norm2(tokens))


class ClipTrunk(ClipLayers):
    special = 1
    normalisation = Normalisation(
        mean=(0.48145466, 0.4578275, 0.40821073), std=(0.26862954, 0.26130258, 0.27577711)
    )

    def __init__(self, config: ModelConfig, encoder: Any) -> None:
        super().__init__(config, encoder, encoder.encoder.layers)
        encoder.post_layernorm.requires_grad_(False)  # CLIP-VG gives it no gradient

    def embedding_modules(self) -> list[nn.Module]:
        return [self.vision_encoder.embeddings, self.vision_encoder.pre_layrnorm]

    def embed(self, pictures: Patches) -> Tensor:
        own = self.vision_encoder.embeddings
        projection, positions = own.patch_embedding, own.position_embedding.weight
        cls_token = own.class_embedding + positions[:1]
        tokens = embed_patches(pictures, projection, cls_token, positions[1:], self.normalisation)
        return self.vision_encoder.pre_layrnorm(tokens)

    def normalise(self, patches: Tensor) -> Tensor:
        return self.vision_encoder.post_layernorm(patches)


def build(config: ModelConfig, encoders: Encoders) -> Trunk:
    encoder = encoders.load("vision_encoder", kind=transformers.CLIPVisionModel, unused=NOT_VISION)
    return ClipTrunk(config, encoder)


def load_text(encoders: Encoders) -> Any:
    unused = f"{NOT_TEXT}|^text_projection"
    return encoders.load("text_encoder", kind=transformers.CLIPTextModel, unused=unused)


def read_text(encoder: Any, batch: Batch, **options: Any) -> Any:
    return encoder(batch.token_ids, **options)  # causal, so no word sees the padding after it
