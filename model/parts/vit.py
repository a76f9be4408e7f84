"""Runs transformers' DINOv2 and CLIP layer by layer, on pictures of unequal size.

This file reaches into that library's modules; tests hold it to their output.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from ..inputs import Picture
from ..methods.blurring import merge_tokens, sum_groups
from ..methods.rivals import plan_toe, plan_tome
from ..tensors import maybe_checkpoint
from .patches import embed_patches
from .stream import TokenStream, check_depth
from .trunk import Trunk


class VitTrunk(Trunk):
    """Pre-norm transformer blocks behind a [CLS] token. ToMe and ToE can act in them."""

    special = 1

    def __init__(self, config: ModelConfig, encoder: Any, layers: nn.ModuleList) -> None:
        super().__init__(config)
        self.vision_encoder = encoder
        self.patch, self.width = encoder.config.patch_size, encoder.config.hidden_size
        self.layers: list[Any] = list(layers)
        self.depth = len(layers)
        self.rival_layers = config.rival.layers if config.rival.method != "none" else []
        check_depth("rival.layers", max(self.rival_layers, default=0), self.depth)
        check_depth("frozen_vision_layers", config.frozen_vision_layers, self.depth)
        if frozen := config.frozen_vision_layers:
            encoder.requires_grad_(False)
            if frozen < self.depth:
                layers[frozen:].requires_grad_(True)

    @abstractmethod
    def attend(self, layer: Any, tokens: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """A block's first half: the new tokens, and its keys [B, heads, N, K]."""

    @abstractmethod
    def widen(self, layer: Any, tokens: Tensor) -> Tensor:
        """A block's second half."""

    def shared_parameters(self) -> list[nn.Parameter]:
        parts = [self.vision_encoder.embeddings, *self.layers[: self.last_shared]]
        return [weight for part in parts for weight in part.parameters()]

    def run_layer(self, number: int, stream: TokenStream) -> None:
        layer, again = self.layers[number - 1], self.gradient_checkpointing
        rival = self.config.rival.method if number in self.rival_layers else None
        mask = self._mask(stream)
        if rival == "tome":
            tokens, keys = maybe_checkpoint(again, self.attend, layer, stream.tokens, mask)
            tokens = self._tome(number, stream, tokens, keys)
            stream.advance(maybe_checkpoint(again, self.widen, layer, tokens))
            return
        stream.advance(maybe_checkpoint(again, self._block, layer, stream.tokens, mask))
        if rival == "toe":
            stream.advance(self._toe(number, stream))

    def _block(self, layer: Any, tokens: Tensor, mask: Tensor | None) -> Tensor:
        return self.widen(layer, self.attend(layer, tokens, mask)[0])

    def _mask(self, stream: TokenStream) -> Tensor | None:
        if any(merge.method == "tome" for merge in stream.merges):
            # Proportional attention: a key counts once for each patch in it, and filler has none.
            return functional.pad(stream.sizes(), (1, 0), value=1).log()[:, None, None]
        filled = stream.filled(self.special)
        return None if filled is None else filled[:, None, None]

    def _tome(self, number: int, stream: TokenStream, tokens: Tensor, keys: Tensor) -> Tensor:
        valid, sizes = stream.filled(), stream.sizes()
        r = stream.quotas("tome", self.config.rival.r)
        assignment = stream.record("tome", number, r, lambda: plan_tome(keys.mean(dim=1), r, valid))
        sums = sum_groups(
            tokens[:, 1:] * sizes.unsqueeze(-1), assignment, max(stream.counts), valid
        )
        return torch.cat([tokens[:, :1], sums / stream.sizes().clamp_min(1).unsqueeze(-1)], dim=1)

    def _toe(self, number: int, stream: TokenStream) -> Tensor:
        valid, patches = stream.filled(), stream.tokens[:, 1:]
        r = stream.quotas("toe", self.config.rival.r)
        keep = [count - gone for count, gone in zip(stream.counts, r, strict=True)]
        assignment = stream.record("toe", number, r, lambda: plan_toe(patches, keep, valid))
        merged, _ = merge_tokens(patches, patches[..., 0], assignment, max(keep), valid)
        return torch.cat([stream.tokens[:, :1], merged], dim=1)

    def _self_attention(
        self, projections: Sequence[nn.Module], normed: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """`projections` are the query, key, value and output layers."""
        by_head = (self.vision_encoder.config.num_attention_heads, -1)
        query, key, value = (
            p(normed).unflatten(-1, by_head).transpose(1, 2) for p in projections[:3]
        )
        attended = functional.scaled_dot_product_attention(query, key, value, mask)
        return projections[3](attended.transpose(1, 2).flatten(2)), key


class Dinov2Trunk(VitTrunk):
    def __init__(self, config: ModelConfig, encoder: Any) -> None:
        super().__init__(config, encoder, encoder.encoder.layer)
        encoder.layernorm.requires_grad_(config.frozen_vision_layers < self.depth)
        # A weight that gets no gradient would stall a run on several processes.
        if encoder.embeddings.mask_token is not None:
            encoder.embeddings.mask_token.requires_grad_(False)

    def embed(self, pictures: Sequence[Picture]) -> Tensor:
        own = self.vision_encoder.embeddings
        projection, positions = own.patch_embeddings.projection, own.position_embeddings[0]
        return own.dropout(embed_patches(pictures, projection, own.cls_token, positions))

    def normalise(self, patches: Tensor) -> Tensor:
        return self.vision_encoder.layernorm(patches)

    def attend(self, layer: Any, tokens: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        # By order, not by name: these four were renamed between transformers 5.0 and 5.27.
        projections = [part for part in layer.attention.modules() if isinstance(part, nn.Linear)]
        attended, keys = self._self_attention(projections, layer.norm1(tokens), mask)
        return torch.addcmul(tokens, layer.drop_path(attended), layer.layer_scale1.lambda1), keys

    def widen(self, layer: Any, tokens: Tensor) -> Tensor:
        widened = layer.drop_path(layer.mlp(layer.norm2(tokens)))
        return torch.addcmul(tokens, widened, layer.layer_scale2.lambda1)


class ClipTrunk(VitTrunk):
    def __init__(self, config: ModelConfig, encoder: Any) -> None:
        super().__init__(config, encoder, encoder.encoder.layers)
        encoder.post_layernorm.requires_grad_(False)  # only the pooled output passes through it

    def shared_parameters(self) -> list[nn.Parameter]:
        return [*super().shared_parameters(), *self.vision_encoder.pre_layrnorm.parameters()]

    def embed(self, pictures: Sequence[Picture]) -> Tensor:
        own = self.vision_encoder.embeddings
        positions = own.position_embedding.weight
        tokens = embed_patches(pictures, own.patch_embedding, own.class_embedding, positions)
        return self.vision_encoder.pre_layrnorm(tokens)

    def attend(self, layer: Any, tokens: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        own = layer.self_attn
        projections = (own.q_proj, own.k_proj, own.v_proj, own.out_proj)
        attended, keys = self._self_attention(projections, layer.layer_norm1(tokens), mask)
        return tokens + attended, keys

    def widen(self, layer: Any, tokens: Tensor) -> Tensor:
        return tokens + layer.mlp(layer.layer_norm2(tokens))
