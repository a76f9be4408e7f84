"""Reads the parts of a phrase as queries of their own, in one pass of OWL-ViT's text tower.

The detector knows names, and is misled by the rest of "left man in a blue shirt". So each word
ends three spans: the phrase so far, the word alone, and the word with the one before it.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...ops.tensors import pad_rows, to_device

PREFIX, WORD, PAIR = range(3)
SPAN_KINDS = 3
REMEMBERED_PHRASES = 4096
END = -1  # stands for the end token, at which the tower sums up all that it may see


class SpanReader:
    """The tower is frozen, so on a CPU a phrase is read once and remembered."""

    def __init__(self) -> None:
        self._remembered: dict[tuple[int, ...], Tensor] = {}

    def __deepcopy__(self, memo: object) -> "SpanReader":
        return self  # the momentum model has the same frozen tower

    def __reduce__(self) -> tuple[Any, ...]:
        return SpanReader, ()

    def __call__(self, encoder: Any, ids: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """Each word's spans [B, words, kinds, T], and which words are real [B, words]."""
        lengths = valid.sum(dim=1)
        if ids.device.type == "cpu" and not torch.compiler.is_compiling():
            rows = zip(ids.tolist(), lengths.tolist(), strict=True)
            spans = pad_rows([self._read_alone(encoder, tuple(row[:n])) for row, n in rows])
        else:
            spans = _read(encoder, ids, lengths)
        words = (lengths - 2).clamp_min(1)
        return spans, torch.arange(spans.shape[1], device=ids.device) < words.unsqueeze(1)

    def _read_alone(self, encoder: Any, ids: tuple[int, ...]) -> Tensor:
        """Alone, so that a phrase's last bits never depend on the batch that it first came in."""
        spans = self._remembered.pop(ids, None)
        if spans is None:
            spans = _read(encoder, torch.tensor([ids]), torch.tensor([len(ids)]))[0]
        if len(self._remembered) == REMEMBERED_PHRASES:
            del self._remembered[next(iter(self._remembered))]
        self._remembered[ids] = spans
        return spans


@torch.no_grad()
@torch.inference_mode(False)  # a remembered tensor may next be used in training
def _read(encoder: Any, ids: Tensor, lengths: Tensor) -> Tensor:
    tower, words = encoder.text_model, torch.sym_max(1, ids.shape[1] - 2)
    longest = _layout(encoder.config.max_position_embeddings - 2)
    sources, positions, visible, ends = (to_device(each, ids.device) for each in longest)
    # A shorter phrase's tree is the start of that one: from the third on, a word adds six places.
    kept = torch.arange(torch.sym_max(3, 6 * words - 5), device=ids.device)
    sources, positions, visible = sources[kept], positions[kept], visible[kept][:, kept]
    ends = ends[torch.arange(words, device=ids.device)]
    end_tokens = ids.gather(1, lengths.unsqueeze(1) - 1)
    packed = torch.cat([ids, end_tokens], dim=1)[:, sources]
    tokens = tower.embeddings(input_ids=packed, position_ids=positions.unsqueeze(0))
    by_head = (encoder.config.num_attention_heads, -1)
    for layer in tower.encoder.layers:
        own, normed = layer.self_attn, layer.layer_norm1(tokens)
        projections = (own.q_proj, own.k_proj, own.v_proj)
        query, key, value = (p(normed).unflatten(-1, by_head).transpose(1, 2) for p in projections)
        attended = functional.scaled_dot_product_attention(query, key, value, visible)
        tokens = tokens + own.out_proj(attended.transpose(1, 2).flatten(2))
        tokens = tokens + layer.mlp(layer.layer_norm2(tokens))
    return tower.final_layer_norm(tokens[:, ends])


@lru_cache
def _layout(words: int) -> list[np.ndarray]:
    """Packs the spans as a tree, in which those that start alike share their tokens.

    Gives each place's token and position, the places that it sees, and where each span ends.
    """
    places: dict[tuple[int, ...], int] = {}  # by the tokens that lead up to them

    def add(*span: int) -> int:
        path = (0, *span, END)
        for length in range(1, len(path) + 1):
            places.setdefault(path[:length], len(places))
        return places[path]

    ends = [
        [add(*range(1, n + 1)), add(n), add(*range(max(1, n - 1), n + 1))]
        for n in range(1, words + 1)
    ]
    visible = [[path[: len(other)] == other for other in places] for path in places]
    sources, positions = [path[-1] for path in places], [len(path) - 1 for path in places]
    return [np.array(each) for each in (sources, positions, visible, ends)]
