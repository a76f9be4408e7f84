"""The ToB paper's model: DINOv2 with Token Blurring, BERT, and a cascade decoder."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..blurring import merge_tokens, pair_similarity, plan_merges
from ..config import ModelConfig
from ..coverage import Coverage
from ..cpu_linear import linear
from ..encoders import Encoders, is_pretrained
from ..errors import ModelError
from ..host import Host, HostOutput, Merge
from ..inputs import Batch, Picture, patch_boxes
from ..parts import dinov2
from ..parts.decoder import CascadeDecoder
from ..tensors import leading_mask, pad_rows, to_device
from ..token_blurring import TokenBlurring


class TobHost(Host):
    def __init__(self, config: ModelConfig, encoders: Encoders) -> None:
        super().__init__(config)
        self.vision_encoder: Any = encoders.load("vision_encoder")
        self.text_encoder: Any = encoders.load("text_encoder")
        vision, text = self.vision_encoder.config, self.text_encoder.config
        _check(config, vision, text)
        self.patch, self.depth = vision.patch_size, vision.num_hidden_layers
        self.first_level = self.depth - config.fusion_layers + 1

        tob = config.tob
        blurred = sorted(set(tob.layers)) if tob.enabled else []
        widths = (vision.hidden_size, text.hidden_size, tob.width)
        self.blurring = nn.ModuleDict(
            {
                str(n): TokenBlurring(*widths, tob.r, tob.alpha, tob.pooling, tob.gate)
                for n in blurred
            }
        )
        # The text first acts on the output of this layer.
        self.last_shared = min(blurred, default=self.depth)
        self.visual_projection = nn.Linear(vision.hidden_size, config.width)
        self.text_projection = nn.Linear(text.hidden_size, config.width)
        nn.init.xavier_uniform_(self.visual_projection.weight)
        nn.init.xavier_uniform_(self.text_projection.weight)
        self.level_embedding = nn.Parameter(torch.zeros(config.fusion_layers, config.width))
        self.decoder = CascadeDecoder(config)
        self._freeze()

    def _freeze(self) -> None:
        vision, frozen = self.vision_encoder, self.config.frozen_vision_layers
        if frozen == self.depth:
            vision.requires_grad_(False)
        elif frozen:
            vision.embeddings.requires_grad_(False)
            vision.encoder.layer[:frozen].requires_grad_(False)
        self.text_encoder.requires_grad_(not self.config.frozen_text)
        # Weights that get no gradient would stall a run on several processes.
        for unread in (vision.embeddings.mask_token, getattr(self.text_encoder, "pooler", None)):
            if unread is not None:
                unread.requires_grad_(False)

    def train(self, mode: bool = True) -> "TobHost":
        super().train(mode)
        self.text_encoder.train(mode and not self.config.frozen_text)
        return self

    def picture_parameters(self) -> list[nn.Parameter]:
        layers = self.vision_encoder.encoder.layer[: self.last_shared]
        return [*self.vision_encoder.embeddings.parameters(), *layers.parameters()]

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return [
            weight
            for role in ("vision_encoder", "text_encoder")
            if is_pretrained(getattr(self.config, role))
            for weight in getattr(self, role).parameters()
        ]

    def encode_pictures(self, pictures: Sequence[Picture]) -> list[Tensor]:
        """[1 + patches, outputs, D]: the shared layers that the decoder reads, and the last."""
        counts = self._patch_counts(pictures)
        tokens = dinov2.embed(self.vision_encoder, pictures)
        outputs = []
        for number in range(1, self.last_shared + 1):
            tokens = self._run_layer(number, tokens, counts)
            if number >= min(self.first_level, self.last_shared):
                outputs.append(tokens)
        stacked = torch.stack(outputs, dim=2)
        return [row[: 1 + count] for row, count in zip(stacked.unbind(), counts, strict=True)]

    def ground(
        self, batch: Batch, encoded: Sequence[Tensor], replay: Sequence[Merge] | None = None
    ) -> HostOutput:
        device = batch.token_ids.device
        owners = to_device(batch.owners, device)
        text = self.text_encoder(batch.token_ids, attention_mask=batch.token_valid)[0]
        picture_counts = self._patch_counts(batch.pictures)
        counts = [picture_counts[owner] for owner in batch.owners]
        # r is stated for the full square; a picture with fewer tokens merges the same share.
        share = self.config.tob.r / (self.config.image_size // self.patch) ** 2
        quotas = [int(share * count + 0.5) for count in counts]
        boxes = pad_rows([patch_boxes(picture.frame, self.patch) for picture in batch.pictures])
        coverage = Coverage.unmerged(to_device(boxes, device)[owners])

        outputs = pad_rows(encoded).unbind(dim=2)
        levels = [
            (self._level(output[:, 1:]).index_select(0, owners), coverage)
            for output in (outputs[:-1] if self.blurring else outputs)
        ]
        merges: list[Merge] = []
        tokens = outputs[-1].index_select(0, owners) if self.blurring else outputs[-1]
        for number in range(self.last_shared, self.depth + 1) if self.blurring else ():
            if number > self.last_shared:
                tokens = self._run_layer(number, tokens, counts)
            patches, gate = tokens[:, 1:], None
            if str(number) in self.blurring:
                module: Any = self.blurring[str(number)]
                valid = leading_mask(counts, device)
                weights = module.relevance(patches, text, batch.token_valid)
                r = [min(q, (n + 1) // 2, n - 1) for q, n in zip(quotas, counts, strict=True)]
                counts = [n - merged for n, merged in zip(counts, r, strict=True)]
                if replay is not None:
                    assignment = replay[len(merges)].assignment
                else:
                    # The first blurred layer's similarities serve all of a picture's phrases.
                    alike = None if merges else pair_similarity(outputs[-1][:, 1:])[owners]
                    assignment, _ = plan_merges(patches, weights, r, module.alpha, valid, alike)
                before, coverage = coverage, coverage.merged(assignment, max(counts))
                merges.append(Merge(number, assignment, before, coverage, weights.detach()))
                patches, weights = merge_tokens(patches, weights, assignment, max(counts), valid)
                gate = None if module.gate == "none" else weights
                if number < self.depth:
                    tokens = torch.cat([tokens[:, :1], module.apply_gate(patches, weights)], dim=1)
            if number >= self.first_level:
                levels.append((self._level(patches, gate), coverage))

        bias = self.level_embedding + self.visual_projection.bias
        visual = torch.cat([level + bias[n] for n, (level, _) in enumerate(levels)], dim=1)
        coverage = Coverage.concatenate([covered for _, covered in levels])
        answers = self.decoder(visual, coverage, self.text_projection(text), batch.token_valid)
        return HostOutput(*answers, coverage, merges)  # type: ignore[call-arg]

    def _level(self, patches: Tensor, gate: Tensor | None = None) -> Tensor:
        """A layer's output at the decoder's width. A norm after the gate would cancel it."""
        normed = self.vision_encoder.layernorm(patches)
        level = linear(normed, self.visual_projection.weight)
        return level if gate is None else level * gate.unsqueeze(-1)

    def _run_layer(self, number: int, tokens: Tensor, counts: Sequence[int]) -> Tensor:
        layer = self.vision_encoder.encoder.layer[number - 1]
        valid = leading_mask([1 + count for count in counts], tokens.device)
        if self.gradient_checkpointing and torch.is_grad_enabled():
            return checkpoint(dinov2.run_layer, layer, tokens, valid, use_reentrant=False)
        return dinov2.run_layer(layer, tokens, valid)

    def _patch_counts(self, pictures: Sequence[Picture]) -> list[int]:
        grids = (picture.frame.grid(self.patch) for picture in pictures)
        return [rows * columns for rows, columns in grids]


def _check(config: ModelConfig, vision: Any, text: Any) -> None:
    if vision.model_type != "dinov2":
        raise ModelError(
            f"model.vision_encoder: host tob needs a dinov2 model, not {vision.model_type}"
        )
    if config.image_size % vision.patch_size:
        fitting = max(1, round(config.image_size / vision.patch_size)) * vision.patch_size
        raise ModelError(
            f"model.image_size: {config.image_size} is no multiple of the encoder's "
            f"{vision.patch_size} px patch; did you mean {fitting}?"
        )
    deepest = {
        "fusion_layers": config.fusion_layers,
        "frozen_vision_layers": config.frozen_vision_layers,
        "tob.layers": max(config.tob.layers, default=0) if config.tob.enabled else 0,
    }
    for key, layer in deepest.items():
        if layer > vision.num_hidden_layers:
            raise ModelError(
                f"model.{key}: {layer} is more than the {vision.num_hidden_layers} layers of "
                f"{config.vision_encoder}"
            )
    if config.max_text_tokens > getattr(text, "max_position_embeddings", config.max_text_tokens):
        raise ModelError(
            f"model.max_text_tokens: {config.text_encoder} reads at most "
            f"{text.max_position_embeddings}"
        )


def build(config: ModelConfig, encoders: Encoders) -> Host:
    return TobHost(config, encoders)
