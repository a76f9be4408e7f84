"""ResNets, followed by DETR's encoder layers; or a whole DETR, which holds both."""

from typing import Any

import torch
from torch import Tensor, nn

from ..boxes import area
from ..config import DetrSettings
from ..inputs import Patches, normalised_canvases
from ..ops.tensors import maybe_checkpoint, pad_rows
from ..parts.attention import DetrLayer
from ..parts.patches import same_shapes
from ..parts.positions import sine_positions
from ..parts.stream import TokenStream, check_depth
from ..parts.trunk import Trunk
from ..pretrained.detr_weights import UNUSED, rename_detr
from ..pretrained.weights import load_strictly
from . import Encoders, is_pretrained

MODEL_TYPES = ("resnet", "detr")


class DetrTrunk(Trunk):
    special = 0
    loaded: Tensor  # whether the DETR layers came from a checkpoint

    def __init__(self, config: DetrSettings, encoders: Encoders) -> None:
        super().__init__(config)
        # transformers builds DETR's own ResNet only through timm, so its tensors are mapped.
        whole_detr = encoders.require("vision_encoder", *MODEL_TYPES) == "detr"
        self.vision_encoder: Any = encoders.load(
            "vision_encoder", source="scratch:resnet-50" if whole_detr else None
        )
        stages: Any = self.vision_encoder.get_submodule("encoder.stages")
        self.patch, self.depth = 4 * 2 ** (len(stages) - 1), config.encoder_layers
        self.width = config.width
        self.projection = nn.Linear(self.vision_encoder.config.hidden_sizes[-1], config.width)
        self.layers = nn.ModuleList(DetrLayer(config) for _ in range(self.depth))
        if weights := encoders.checkpoint(of_encoder=whole_detr):
            load_strictly(self, rename_detr(weights), UNUSED, optional=r"num_batches_tracked$")
        self.register_buffer("loaded", torch.tensor(bool(weights)))

        check_depth("frozen_vision_layers", config.frozen_vision_layers, len(stages))
        if is_pretrained(config.vision_encoder) or config.vision_weights:
            for module in self.vision_encoder.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.requires_grad_(False)
        if config.frozen_vision_layers:
            self.vision_encoder.embedder.requires_grad_(False)
            stages[: config.frozen_vision_layers].requires_grad_(False)

    def train(self, mode: bool = True) -> "DetrTrunk":
        super().train(mode)
        self.vision_encoder.eval()  # batch norm keeps its stored statistics
        return self

    def loaded_parameters(self) -> list[nn.Parameter]:
        return self._parameters_to(self.depth) if self.loaded else []

    def departures(self) -> list[str]:
        random = "The DETR layers started random; the published ones were trained on COCO."
        return [] if self.loaded else [random]

    def pretraining_sets(self) -> list[str]:
        return ["COCO"] if self.loaded else []

    def shared_parameters(self) -> list[nn.Parameter]:
        return self._parameters_to(self.last_shared)

    def embed(self, pictures: Patches) -> Tensor:
        canvases = normalised_canvases(pictures, self.normalisation)
        rows: dict[int, Tensor] = {}
        for group in same_shapes([frame.grid(1) for frame in pictures.frames]):
            pixels = torch.stack([canvases[index] for index in group])
            maps = maybe_checkpoint(self.gradient_checkpointing, self._resnet, pixels)
            rows.update(zip(group, maps.flatten(2).mT.unbind(), strict=True))
        return self.projection(pad_rows([rows[index] for index in range(len(pictures))]))

    def run_layer(self, number: int, stream: TokenStream) -> None:
        coverage = stream.coverage
        # DETR's coordinates span the picture, not the padded canvas.
        boxes, real = coverage.patch_boxes, area(coverage.patch_boxes).unsqueeze(-1) > 0
        low = boxes[..., :2].masked_fill(~real, 1).amin(dim=1, keepdim=True).repeat(1, 1, 2)
        high = boxes[..., 2:].amax(dim=1, keepdim=True).repeat(1, 1, 2)
        positions = coverage.average(sine_positions((boxes - low) / (high - low), self.width))
        inputs = (stream.tokens, positions, coverage.valid)
        stream.advance(
            maybe_checkpoint(self.gradient_checkpointing, self.layers[number - 1], *inputs)[0]
        )

    def _resnet(self, pixels: Tensor) -> Tensor:
        return self.vision_encoder(pixels).last_hidden_state

    def _parameters_to(self, layer: int) -> list[nn.Parameter]:
        parts = (self.vision_encoder, self.projection, self.layers[:layer])
        return [weight for part in parts for weight in part.parameters()]


def build(config: DetrSettings, encoders: Encoders) -> Trunk:
    return DetrTrunk(config, encoders)
