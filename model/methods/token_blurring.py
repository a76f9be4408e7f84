"""The Token Blurring module: Eq. 3's text-aware weights, joined to the merging."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..errors import ModelError
from ..tensors import at_least_fp32
from .blurring import merge_tokens, plan_merges

POOLINGS = ("average", "max", "attention")
GATES = ("normalised", "literal", "none")
# A new normalised gate starts near sigmoid(4) = 0.98, so pretrained features survive it.
OPEN_GATE_BIAS = 4.0
NEW_GATE_GAIN = 0.25


class TokenBlurring(nn.Module):
    """Merges visual tokens that are alike and irrelevant to the text, and gates the rest.

    `gate="literal"` is Eq. 3 as printed. `normalised` adds a layer norm on both inputs, a
    1/sqrt(width) scale and a bias. `none` skips Eq. 8, so nothing trains the weights and
    merges follow similarity.
    """

    def __init__(
        self,
        visual_width: int,
        text_width: int,
        width: int = 256,
        r: int = 64,
        alpha: float = 0.3,
        pooling: str = "average",
        gate: str = "normalised",
    ) -> None:
        super().__init__()
        if pooling not in POOLINGS or gate not in GATES:
            raise ModelError(f"pooling is one of {POOLINGS} and gate one of {GATES}")
        self.r, self.alpha, self.pooling, self.gate = r, alpha, pooling, gate
        literal = gate == "literal"
        self.scale = 1.0 if literal else width**-0.5
        self.visual_norm = nn.Identity() if literal else _plain_norm(visual_width)
        self.text_norm = nn.Identity() if literal else _plain_norm(text_width)
        self.visual_projection = nn.Linear(visual_width, width, bias=False)
        self.text_projection = nn.Linear(text_width, width, bias=False)
        self.bias = None if literal else nn.Parameter(torch.full((1,), OPEN_GATE_BIAS))
        self.word_score = nn.Linear(text_width, 1, bias=False) if pooling == "attention" else None
        nn.init.xavier_uniform_(self.visual_projection.weight, 1.0 if literal else NEW_GATE_GAIN)
        nn.init.xavier_uniform_(self.text_projection.weight)
        self.requires_grad_(gate != "none")

    def forward(
        self,
        features: Tensor,
        text: Tensor,
        text_valid: Tensor | None = None,
        valid: Tensor | None = None,
        r: int | Sequence[int] | Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Features [B, N, D] and text [B, L, T] in; the three results of `blur_tokens` out."""
        weights = self.relevance(features, text, text_valid)
        plan = plan_merges(features, weights, self.r if r is None else r, self.alpha, valid)
        features, weights = merge_tokens(features, weights, *plan, valid)
        return self.apply_gate(features, weights), weights, plan[0]

    def relevance(self, features: Tensor, text: Tensor, text_valid: Tensor | None = None) -> Tensor:
        """Eq. 3: each visual token's weight [B, N], in 0..1. Text padding is left out."""
        text = self.text_norm(text)
        words = torch.ones_like(text[..., 0]) if text_valid is None else text_valid
        padding = ~words.bool().unsqueeze(1)
        if self.pooling != "max":
            # Both means commute with the products, which leaves one vector for each phrase.
            scores = self.word_score(text).mT if self.word_score else torch.zeros_like(padding)
            shares = scores.to(text.dtype).masked_fill(padding, -torch.inf).softmax(dim=-1)
            text = shares @ text
        directions = self.text_projection(text) @ self.visual_projection.weight
        logits = at_least_fp32(directions @ self.visual_norm(features).mT)
        if self.pooling == "max":
            logits = logits.masked_fill(padding.mT, -torch.inf)
        logits = logits.amax(dim=1) * self.scale
        return (logits if self.bias is None else logits + self.bias).sigmoid()

    def apply_gate(self, features: Tensor, weights: Tensor) -> Tensor:
        """Eq. 8."""
        if self.gate == "none":
            return features
        return features * weights.unsqueeze(-1).to(features.dtype)


def _plain_norm(width: int) -> nn.Module:
    return nn.LayerNorm(width, elementwise_affine=False)
