"""OWL-ViT's two towers, without its detection heads."""

from typing import Any

import transformers
from torch import Tensor, nn

from ..config import ModelConfig
from ..inputs import Patches
from ..parts.patches import embed_patches
from ..parts.trunk import Trunk
from . import Encoders, is_pretrained
from .clip import ClipLayers, ClipTrunk, read_text

__all__ = ["build", "load_text", "read_text"]  # its text tower is read as CLIP's is

MODEL_TYPES = ("owlvit", "owlvit_vision_model")
TEXT_MODEL_TYPES = ("owlvit", "owlvit_text_model")
# One checkpoint holds both towers and the detector's heads.
NEITHER_TOWER = r"^(class_head|box_head|layer_norm)\.|_projection\.|logit_scale|position_ids$"


class OwlVitTrunk(ClipLayers):
    special = 1
    normalisation = ClipTrunk.normalisation

    def __init__(self, config: ModelConfig, encoder: Any) -> None:
        super().__init__(config, encoder, encoder.vision_model.encoder.layers)
        encoder.vision_model.post_layernorm.requires_grad_(config.frozen_vision_layers < self.depth)

    def pretraining_sets(self) -> list[str]:
        return ["Visual Genome"] if is_pretrained(self.config.vision_encoder) else []

    def embedding_modules(self) -> list[nn.Module]:
        tower = self.vision_encoder.vision_model
        return [tower.embeddings, tower.pre_layernorm]

    def embed(self, pictures: Patches) -> Tensor:
        tower = self.vision_encoder.vision_model
        own = tower.embeddings
        projection, positions = own.patch_embedding, own.position_embedding.weight
        cls_token = own.class_embedding + positions[:1]
        tokens = embed_patches(pictures, projection, cls_token, positions[1:], self.normalisation)
        return tower.pre_layernorm(tokens)

    def normalise(self, patches: Tensor) -> Tensor:
        return self.vision_encoder.vision_model.post_layernorm(patches)


def build(config: ModelConfig, encoders: Encoders) -> Trunk:
    kind, unused = transformers.OwlViTVisionModel, f"{NEITHER_TOWER}|text_model"
    return OwlVitTrunk(config, encoders.load("vision_encoder", kind=kind, unused=unused))


def load_text(encoders: Encoders) -> Any:
    kind, unused = transformers.OwlViTTextModel, f"{NEITHER_TOWER}|vision_model"
    return encoders.load("text_encoder", kind=kind, unused=unused)
