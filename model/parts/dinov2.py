"""Runs transformers' DINOv2 layer by layer, on pictures of unequal size.

This is the one file that reaches into that library's modules; a test holds it to their output.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..cpu_linear import linear
from ..inputs import Picture, normalised_canvases
from ..tensors import pad_rows


def embed(model: Any, pictures: Sequence[Picture]) -> Tensor:
    """[CLS] and each picture's patches, row by row: [P, 1 + most patches, D]."""
    embeddings, patch = model.embeddings, model.config.patch_size
    patches = pad_rows(
        [
            canvas.unfold(1, patch, patch).unfold(2, patch, patch).permute(1, 2, 0, 3, 4)
            .flatten(2).flatten(0, 1)
            for canvas in normalised_canvases(pictures)
        ]
    )  # fmt: skip
    projection = embeddings.patch_embeddings.projection
    tokens = linear(patches, projection.weight.flatten(1), projection.bias)
    table = embeddings.position_embeddings[0]
    grids = [picture.frame.grid(patch) for picture in pictures]
    positions = {grid: _resized(table[1:], *grid) for grid in dict.fromkeys(grids)}
    tokens = tokens + pad_rows([positions[grid] for grid in grids])
    first = (embeddings.cls_token + table[:1]).expand(len(pictures), -1, -1)
    return embeddings.dropout(torch.cat([first, tokens], dim=1))


def run_layer(layer: Any, tokens: Tensor, valid: Tensor | None) -> Tensor:
    """One transformer block; `valid` [B, N] masks padded keys."""
    # By order, not by name: these four were renamed between transformers 5.0 and 5.27.
    *projections, output = (m for m in layer.attention.modules() if isinstance(m, nn.Linear))
    heads = next(
        m.num_attention_heads for m in layer.modules() if hasattr(m, "num_attention_heads")
    )
    normed = layer.norm1(tokens)
    query, key, value = (p(normed).unflatten(-1, (heads, -1)).transpose(1, 2) for p in projections)
    mask = None if valid is None else valid[:, None, None]
    attended = functional.scaled_dot_product_attention(query, key, value, mask)
    attended = output(attended.transpose(1, 2).flatten(2))
    tokens = torch.addcmul(tokens, layer.drop_path(attended), layer.layer_scale1.lambda1)
    widened = layer.drop_path(layer.mlp(layer.norm2(tokens)))
    return torch.addcmul(tokens, widened, layer.layer_scale2.lambda1)


def _resized(table: Tensor, rows: int, columns: int) -> Tensor:
    """Bicubic resizing of the square position table, as two small matrix products."""
    side = round(len(table) ** 0.5)
    if rows == columns == side:
        return table
    with torch.autocast(table.device.type, enabled=False):
        tall = _bicubic(side, rows, table.device, table.dtype) @ table.view(side, -1)
        across = _bicubic(side, columns, table.device, table.dtype)
        return (across @ tall.view(rows, side, -1)).flatten(0, 1)


@lru_cache(maxsize=512)
@torch.inference_mode(False)  # a cached tensor may next be used in training
def _bicubic(old: int, new: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    identity = torch.eye(old, device=device, dtype=dtype)[None, None]
    return functional.interpolate(identity, (new, old), mode="bicubic", align_corners=False)[0, 0]
