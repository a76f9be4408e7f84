"""The Token Blurring module: Eq. 3's text-aware weights, joined to the merging."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..errors import ModelError
from ..ops.tensors import at_least_fp32
from .blurring import merge_tokens, plan_merges
from .relevance import relevance_loss

POOLINGS = ("average", "max", "attention")
PAIR_WEIGHTS = ("geometric", "max")
GATES = ("normalised", "literal", "supervised", "none")
# A new normalised gate starts near sigmoid(4) = 0.98, so pretrained features survive it.
OPEN_GATE_BIAS = 4.0
NEW_GATE_GAIN = 0.25


class TokenBlurring(nn.Module):
    """Merges visual tokens that are alike and irrelevant to the text, and gates the rest.

    `gate="literal"` is Eq. 3 as printed. `normalised` adds a layer norm on both inputs, a
    1/sqrt(width) scale and a bias. `supervised` is that without Eq. 8: the weights learn from
    `loss` alone, and choose the merges without scaling any token. `none` has neither, so nothing
    trains the weights and merges follow similarity.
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
        rounds: int = 1,
        pair_weight: str = "geometric",
    ) -> None:
        super().__init__()
        if pooling not in POOLINGS or gate not in GATES:
            raise ModelError(f"pooling is one of {POOLINGS} and gate one of {GATES}")
        if rounds < 1 or pair_weight not in PAIR_WEIGHTS:
            raise ModelError(f"rounds is 1 or more, and pair_weight one of {PAIR_WEIGHTS}")
        self.r, self.alpha, self.pooling, self.gate = r, alpha, pooling, gate
        self.rounds, self.pair_weight = rounds, pair_weight
        self.scales_tokens = gate in ("normalised", "literal")
        literal = gate == "literal"
        self.scale = 1.0 if literal else width**-0.5
        self.visual_norm = nn.Identity() if literal else _plain_norm(visual_width)
        self.text_norm = nn.Identity() if literal else _plain_norm(text_width)
        self.visual_projection = nn.Linear(visual_width, width, bias=False)
        self.text_projection = nn.Linear(text_width, width, bias=False)
        start = 0.0 if gate == "supervised" else OPEN_GATE_BIAS
        self.bias = None if literal else nn.Parameter(torch.full((1,), start))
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
        r = self.r if r is None else r
        plan = plan_merges(features, weights, r, self.alpha, valid, self.pair_weight, self.rounds)
        features, weights = merge_tokens(features, weights, *plan, valid)
        return self.apply_gate(features, weights), weights, plan[0]

    def loss(
        self,
        features: Tensor,
        text: Tensor,
        box_mask: Tensor,
        text_valid: Tensor | None = None,
        valid: Tensor | None = None,
    ) -> Tensor:
        """A loss [B] that teaches the weights `box_mask` [B, N], each input's share in the box."""
        return relevance_loss(self.logits(features, text, text_valid), box_mask, valid)

    def relevance(self, features: Tensor, text: Tensor, text_valid: Tensor | None = None) -> Tensor:
        """Eq. 3: each visual token's weight [B, N], in 0..1."""
        return self.logits(features, text, text_valid).sigmoid()

    def logits(self, features: Tensor, text: Tensor, text_valid: Tensor | None = None) -> Tensor:
        """Eq. 3 before its sigmoid."""
        return self.score(features, self.summarise(text, text_valid))

    def summarise(self, text: Tensor, text_valid: Tensor | None = None) -> Tensor:
        """The scaled vectors [B, 1 or L, T] that stand for each phrase, without its padding."""
        text = self.text_norm(text)
        words = (torch.ones_like(text[..., 0]) if text_valid is None else text_valid).bool()
        # Both means commute with Eq. 3's products, and the mean never exceeds the maximum.
        scores = self.word_score(text).mT if self.word_score else text.new_zeros(())
        mean = scores.where(words.unsqueeze(1), -torch.inf).softmax(dim=-1).to(text.dtype) @ text
        summary = text.where(words.unsqueeze(-1), mean) if self.pooling == "max" else mean
        return summary * self.scale

    def score(self, features: Tensor, summary: Tensor) -> Tensor:
        directions = self.text_projection(summary) @ self.visual_projection.weight
        logits = at_least_fp32(directions @ self.visual_norm(features).mT)
        logits = logits.amax(dim=1) if self.pooling == "max" else logits.squeeze(1)
        return logits if self.bias is None else logits + self.bias

    def apply_gate(self, features: Tensor, weights: Tensor) -> Tensor:
        """Eq. 8."""
        if not self.scales_tokens:
            return features
        return features * weights.unsqueeze(-1).to(features.dtype)


def _plain_norm(width: int) -> nn.Module:
    return nn.LayerNorm(width, elementwise_affine=False)
