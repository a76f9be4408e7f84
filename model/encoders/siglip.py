"""SigLIP's and SigLIP 2's two towers. Only SigLIP 2's NaFlex checkpoints are of type siglip2."""

from typing import Any

import transformers
from tokenizers import normalizers
from torch import Tensor
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutput

from ..config import ModelConfig
from ..inputs import Batch, Normalisation, Patches
from ..parts.patches import BICUBIC, Kernel, Resampling, embed_patches
from ..parts.trunk import Trunk
from . import Encoders
from .clip import ClipLayers

MODEL_TYPES = ("siglip", "siglip_vision_model", "siglip2", "siglip2_vision_model")
TEXT_MODEL_TYPES = ("siglip", "siglip_text_model", "siglip2", "siglip2_text_model")
# One checkpoint holds both towers.
NOT_VISION = r"^(text_model|logit_scale|logit_bias)|position_ids$"
NOT_TEXT = r"^(vision_model|logit_scale|logit_bias)|position_ids$"


class SiglipTrunk(ClipLayers):
    special = 0
    normalisation = Normalisation(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))

    def __init__(self, config: ModelConfig, encoder: Any) -> None:
        super().__init__(config, encoder, encoder.encoder.layers)
        encoder.post_layernorm.requires_grad_(config.frozen_vision_layers < self.depth)
        if encoder.use_head:
            encoder.head.requires_grad_(False)  # no host reads the pooled output

    def embed(self, pictures: Patches) -> Tensor:
        own = self.vision_encoder.embeddings
        projection, positions = own.patch_embedding, own.position_embedding.weight
        resampling = BICUBIC
        if projection.weight.ndim == 2:  # NaFlex's linear layer reads a patch channels last
            weight = projection.weight.unflatten(1, (self.patch, self.patch, 3)).permute(0, 3, 1, 2)
            projection, resampling = Kernel(weight, projection.bias), Resampling("bilinear", True)
        no_tokens = positions[:0]
        return embed_patches(
            pictures, projection, no_tokens, positions, self.normalisation, resampling
        )

    def normalise(self, patches: Tensor) -> Tensor:
        return self.vision_encoder.post_layernorm(patches)


def build(config: ModelConfig, encoders: Encoders) -> Trunk:
    kind = _tower(encoders, "vision_encoder", "VisionModel")
    return SiglipTrunk(config, encoders.load("vision_encoder", kind=kind, unused=NOT_VISION))


def load_text(encoders: Encoders) -> Any:
    kind, tokenizer = _tower(encoders, "text_encoder", "TextModel"), encoders.tokenizer
    encoder: Any = encoders.load("text_encoder", kind=kind, unused=NOT_TEXT)
    encoder.head.requires_grad_(False)  # no host reads the pooled output
    encoder.config.pad_token_id = tokenizer.pad_token_id
    # It was trained on lower case, but SigLIP 2's checkpoints name a tokenizer that keeps capitals.
    if tokenizer.tokenize("A") != tokenizer.tokenize("a"):
        backend = tokenizer.backend_tokenizer
        backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), backend.normalizer])
    return encoder


def read_text(encoder: Any, batch: Batch, **options: Any) -> Any:
    """As in its training, every phrase is padded to the full length and nothing is masked."""
    config, length = encoder.config, batch.token_ids.shape[1]
    spare = (0, config.max_position_embeddings - length)
    output = encoder(functional.pad(batch.token_ids, spare, value=config.pad_token_id), **options)
    layers = tuple(each[:, :length] for each in output.hidden_states or ())
    return BaseModelOutput(output.last_hidden_state[:, :length], layers or None)


def _tower(encoders: Encoders, role: str, name: str) -> Any:
    is_naflex = str(encoders.model_type(role)).startswith("siglip2")
    return getattr(transformers, f"Siglip2{name}" if is_naflex else f"Siglip{name}")
