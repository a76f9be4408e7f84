"""Multi-head attention, and DETR's encoder layer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from ..ops.cpu_linear import linear
from ..ops.tensors import at_least_fp32, drop


def xavier(network: nn.Module) -> None:
    """Xavier-uniform weights and zero biases for every linear layer, as in DETR."""
    for module in network.modules():
        if isinstance(module, nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)


def feedforward(width: int, inner: int, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(width, inner), nn.ReLU(), nn.Dropout(dropout), nn.Linear(inner, width)
    )


def by_head(
    layers: Sequence[Any], tokens: Tensor, heads: int, packed: bool = False
) -> Sequence[Tensor]:
    """Each linear layer's output [B, heads, N, K] for the same tokens [B, N, D].

    Attention that is not fused copies each of them, unless they come `packed`.
    """
    biases = [layer.bias for layer in layers if layer.bias is not None]
    is_trained = torch.is_grad_enabled() and layers[0].weight.requires_grad
    if not is_trained or 0 < len(biases) < len(layers):
        return [layer(tokens).unflatten(-1, (heads, -1)).transpose(1, 2) for layer in layers]
    # Joining their weights costs a copy, and spares most of the backward pass's operations.
    weight = torch.cat([layer.weight for layer in layers])
    joined = linear(tokens, weight, torch.cat(biases) if biases else None)
    joined = joined.unflatten(-1, (len(layers), heads, -1))
    if packed:
        return joined.permute(2, 0, 3, 1, 4).contiguous().unbind()
    return [each.transpose(1, 2) for each in joined.unbind(dim=2)]


def as_bias(valid: Tensor, like: Tensor) -> Tensor:
    """A mask [B, 1, 1, N] to add to attention logits, which else each layer would make anew."""
    return valid.to(like.dtype).log()[:, None, None]


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, dropout: nn.Dropout) -> Tensor:
    """From [B, heads, N, K] to [B, N, D]."""
    rate = dropout.p * dropout.training
    if rate and query.is_cpu:  # torch has no fused kernel for this, and its own way is longer
        logits = bias.add(query @ key.mT, alpha=query.shape[-1] ** -0.5)
        mixed = drop(logits.softmax(dim=-1), dropout) @ value
    else:
        mixed = functional.scaled_dot_product_attention(query, key, value, bias, rate)
    return mixed.transpose(1, 2).flatten(2)


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads, self.dropout = config.heads, config.dropout
        self.query, self.key, self.value, self.output = (
            nn.Linear(config.width, config.width) for _ in range(4)
        )

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, valid: Tensor) -> Tensor:
        return self.mix(*self.project(queries, keys), values, valid[:, None, None])

    def project(self, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Each as [B, heads, N, K]."""
        return self._by_head(self.query(queries)), self._by_head(self.key(keys))

    def mix(self, query: Tensor, key: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        value, dropout = self._by_head(self.value(values)), self.dropout * self.training
        mixed = functional.scaled_dot_product_attention(query, key, value, mask, dropout)
        return self.output(mixed.transpose(1, 2).flatten(2))

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.unflatten(-1, (self.heads, -1)).transpose(1, 2)


class SingleQueryAttention(nn.Module):
    """Multi-head attention for one query, which need not project every key and value.

    The key projection moves onto the query, and the value projection after the sum. A key
    bias would shift all of a head's logits alike, so there is none.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, query: Tensor, keys: Tensor, values: Tensor, valid: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The result [B, D], and the scaled logits [B, heads, N] before masking.

        `valid` [B, N] may also be given as `as_bias` makes it.
        """
        mask = as_bias(valid, keys) if valid.dtype == torch.bool else valid
        split = (self.heads, -1)
        query = self.query(query).unflatten(-1, split).transpose(0, 1)  # [heads, B, K]
        query = (query * query.shape[-1] ** -0.5).bmm(self.key.weight.unflatten(0, split))
        logits = at_least_fp32(query.transpose(0, 1) @ keys.mT)
        shares = drop((logits + mask.squeeze(1)).softmax(dim=-1), self.dropout)
        bias = self.value.bias.unflatten(0, (self.heads, 1, -1))
        if self.training:  # after dropout the shares no longer sum to 1
            bias = bias * shares.sum(dim=-1).T.unsqueeze(-1)
        mixed = (shares @ values).transpose(0, 1)
        result = bias.baddbmm(mixed, self.value.weight.unflatten(0, split).mT)
        return self.output(result.transpose(0, 1).flatten(1)), logits


class DetrLayer(nn.Module):
    """Post-norm self-attention. Positions are added to queries and keys, never to values."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.feedforward = feedforward(config.width, config.feedforward, config.dropout)
        self.attention_norm = nn.LayerNorm(config.width)
        self.final_norm = nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(config.dropout)
        xavier(self)

    def forward(
        self, tokens: Tensor, positions: Tensor, valid: Tensor, rows: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """The first `rows` new tokens (else all), and the first token's logits [B, heads, N]."""
        placed = tokens + positions
        query, key = self.attention.project(placed[:, :rows], placed)
        attended = self.attention.mix(query, key, tokens, valid[:, None, None])
        tokens = self.attention_norm(tokens[:, :rows] + self.dropout(attended))
        # The attention itself stays fused; only the row that AttBalance reads is spelt out.
        logits = at_least_fp32(query[:, :, :1] @ key.mT).squeeze(2) * key.shape[-1] ** -0.5
        return self.final_norm(tokens + self.dropout(self.feedforward(tokens))), logits
