"""Runs a transformers ViT layer by layer, on pictures of unequal size.

Each family in `encoders/` says how to reach its modules; tests hold it to the library's output.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from ..methods.blurring import Round, mean_groups, sum_groups
from ..methods.rivals import plan_toe, plan_tome
from ..ops.tensors import maybe_checkpoint
from .attention import by_head
from .stream import TokenStream, check_depth
from .trunk import Trunk


class VitTrunk(Trunk):
    """Pre-norm transformer blocks. ToMe and ToE can act in them."""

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
    def attend(
        self, layer: Any, tokens: Tensor, mask: Tensor | None, *extras: Any
    ) -> tuple[Tensor, Tensor]:
        """Attention with its residual: the new tokens, and their keys [B, heads, N, K]."""

    @abstractmethod
    def mlp(self, layer: Any, tokens: Tensor) -> Tensor:
        """The MLP with its residual."""

    def attention_extras(self, stream: TokenStream) -> tuple[Tensor, ...]:
        """What else `attend` needs to know of the present tokens, such as rotary positions."""
        return ()

    def embedding_modules(self) -> list[nn.Module]:
        """Those that `embed` reads."""
        return [self.vision_encoder.embeddings]

    def shared_parameters(self) -> list[nn.Parameter]:
        parts = [*self.embedding_modules(), *self.layers[: self.last_shared]]
        return [weight for part in parts for weight in part.parameters()]

    def run_layer(self, number: int, stream: TokenStream) -> None:
        layer, recompute = self.layers[number - 1], self.gradient_checkpointing
        rival = self.config.rival.method if number in self.rival_layers else None
        inputs = (layer, stream.tokens, self._mask(stream), *self.attention_extras(stream))
        if rival == "tome":
            tokens, keys = maybe_checkpoint(recompute, self.attend, *inputs)
            tokens = self._tome(number, stream, tokens, keys)
            stream.advance(maybe_checkpoint(recompute, self.mlp, layer, tokens))
            return
        stream.advance(maybe_checkpoint(recompute, self._block, *inputs))
        if rival == "toe":
            stream.advance(self._toe(number, stream))

    def _block(self, layer: Any, *inputs: Any) -> Tensor:
        return self.mlp(layer, self.attend(layer, *inputs)[0])

    def _mask(self, stream: TokenStream) -> Tensor | None:
        if any(merge.method == "tome" for merge in stream.merges):
            # Proportional attention: a key counts once for each patch in it, and padding has none.
            return functional.pad(stream.sizes(), (self.special, 0), value=1).log()[:, None, None]
        filled = stream.filled(self.special)
        return None if filled is None else filled[:, None, None]

    def _tome(self, number: int, stream: TokenStream, tokens: Tensor, keys: Tensor) -> Tensor:
        valid, sizes = stream.filled(), stream.sizes()
        special, patches = stream.split(tokens)

        def plan(this: Round) -> Tensor:
            # ToMe counts one [CLS] before the patches, which makes the first patch a B token.
            patch_keys = keys.mean(dim=1)[:, self.special :]
            return plan_tome(functional.pad(patch_keys, (0, 0, 1, 0)), this, valid)

        assignment = stream.record("tome", number, plan)
        sums = sum_groups(patches * sizes.unsqueeze(-1), assignment, stream.coverage.length, valid)
        return torch.cat([special, sums / stream.sizes().clamp_min(1).unsqueeze(-1)], dim=1)

    def _toe(self, number: int, stream: TokenStream) -> Tensor:
        valid, (special, patches) = stream.filled(), stream.split()
        counts = patches.shape[1] if valid is None else valid.sum(dim=1)

        def plan(this: Round) -> Tensor:
            return plan_toe(patches, counts - this[0], valid)

        assignment = stream.record("toe", number, plan)
        merged = mean_groups(patches, assignment, stream.coverage.length, valid)
        return torch.cat([special, merged], dim=1)

    def self_attention(
        self,
        projections: Sequence[nn.Module],
        normed: Tensor,
        mask: Tensor | None,
        rotate: Callable[[Tensor], Tensor] = lambda heads: heads,
    ) -> tuple[Tensor, Tensor]:
        """`projections` are the query, key, value and output layers; `rotate` is for RoPE."""
        heads = self.vision_encoder.config.num_attention_heads
        query, key, value = by_head(projections[:3], normed, heads)
        attended = functional.scaled_dot_product_attention(rotate(query), rotate(key), value, mask)
        return projections[3](attended.transpose(1, 2).flatten(2)), key
