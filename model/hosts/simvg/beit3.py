"""BEiT-3's multiway encoder: joint attention, with weights `A` for the picture and `B` for text.

Its modules are named as in the published checkpoint.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...inputs import IMAGENET, Patches
from ...parts.patches import embed_patches
from ...pretrained.weights import load_strictly

FIRST_POSITION = 2  # as in fairseq, the tables' first two rows are never used
TEXT_POSITIONS = 1024
UNUSED = r"^(mlm_head|mim_head)\.|^vision_embed\.mask_token$"
Pair = tuple[Tensor, Tensor]


class Multiway(nn.Module):
    def __init__(self, make: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.A: Any = make()
        self.B: Any = make()

    def forward(self, pair: Sequence[Tensor]) -> Pair:
        return self.A(pair[0]), self.B(pair[1])


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(width, inner), nn.Linear(inner, width)
        self.ffn_layernorm = nn.LayerNorm(inner)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(self.ffn_layernorm(functional.gelu(self.fc1(tokens))))


class JointAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Multiway(lambda: nn.Linear(width, width)) for _ in range(4)
        )
        self.inner_attn_ln = Multiway(lambda: nn.LayerNorm(width))

    def forward(self, pair: Pair, valid: Tensor) -> Pair:
        query, key, value = (
            torch.cat(projection(pair), dim=1).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for projection in (self.q_proj, self.k_proj, self.v_proj)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, valid[:, None, None])
        parts = mixed.transpose(1, 2).flatten(2).split([part.shape[1] for part in pair], dim=1)
        return self.out_proj(self.inner_attn_ln(parts))


class MultiwayLayer(nn.Module):
    def __init__(self, width: int, heads: int, inner: int, drop_path: float) -> None:
        super().__init__()
        self.self_attn = JointAttention(width, heads)
        self.self_attn_layer_norm = Multiway(lambda: nn.LayerNorm(width))
        self.ffn = Multiway(lambda: FeedForward(width, inner))
        self.final_layer_norm = Multiway(lambda: nn.LayerNorm(width))
        self.drop_path = nn.Dropout(drop_path)

    def forward(self, picture: Tensor, text: Tensor, valid: Tensor) -> Pair:
        pair = (picture, text)
        pair = self._residual(pair, self.self_attn(self.self_attn_layer_norm(pair), valid))
        return self._residual(pair, self.ffn(self.final_layer_norm(pair)))

    def _residual(self, pair: Pair, change: Pair) -> Pair:
        kept = self.drop_path(pair[0].new_ones(len(pair[0]), 1, 1))
        return pair[0] + change[0] * kept, pair[1] + change[1] * kept


class Beit3(nn.Module):
    def __init__(self, shape: dict[str, Any], words: int, grid: int) -> None:
        super().__init__()
        self.width, self.patch, depth = shape["width"], shape["patch"], shape["layers"]
        self.text_embed = nn.Embedding(max(words, shape["words"]), self.width)
        self.vision_embed: Any = nn.Module()
        self.vision_embed.proj = nn.Conv2d(3, self.width, self.patch, self.patch)
        self.vision_embed.cls_token = nn.Parameter(torch.zeros(1, 1, self.width))
        rows = iter((FIRST_POSITION + 1 + grid**2, TEXT_POSITIONS))
        self.encoder: Any = nn.Module()
        self.encoder.embed_positions = Multiway(lambda: nn.Embedding(next(rows), self.width))
        self.encoder.layers = nn.ModuleList(
            MultiwayLayer(self.width, shape["heads"], shape["feedforward"], float(rate))
            for rate in torch.linspace(0, shape["drop_path"], depth, device="cpu")
        )
        self.encoder.layer_norm = Multiway(lambda: nn.LayerNorm(self.width))
        for module in self.modules():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=self.width**-0.5)

    def embed_pictures(self, pictures: Patches) -> Tensor:
        positions = self.encoder.embed_positions.A.weight[FIRST_POSITION:]
        cls_token = self.vision_embed.cls_token[0] + positions[:1]
        return embed_patches(pictures, self.vision_embed.proj, cls_token, positions[1:], IMAGENET)

    def embed_text(self, token_ids: Tensor, valid: Tensor) -> Tensor:
        positions = self.encoder.embed_positions.B.weight[FIRST_POSITION:][: token_ids.shape[1]]
        return (self.text_embed(token_ids) + positions) * valid.unsqueeze(-1)

    def load_checkpoint(self, weights: dict[str, Tensor]) -> None:
        """The patch kernel and the position grid are resized, and their values not rescaled."""
        weights = {key.removeprefix("beit3."): value.float() for key, value in weights.items()}
        kernel, table = "vision_embed.proj.weight", "encoder.embed_positions.A.weight"
        if kernel in weights and table in weights:
            size, unplaced = (self.patch, self.patch), FIRST_POSITION + 1
            weights[kernel] = functional.interpolate(weights[kernel], size, mode="bicubic")
            side = round((len(self.encoder.embed_positions.A.weight) - unplaced) ** 0.5)
            old = weights[table][unplaced:].T
            old = old.unflatten(1, (round(old.shape[1] ** 0.5), -1))[None]
            resized = functional.interpolate(old, (side, side), mode="bicubic")[0].flatten(1).T
            weights[table] = torch.cat([weights[table][:unplaced], resized])
        load_strictly(self, weights, UNUSED)
