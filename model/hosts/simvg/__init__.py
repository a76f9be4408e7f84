"""SimVG: BEiT-3, text-guided query generation, and a token branch distilled from a decoder."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...boxes import cxcywh_to_xyxy, iou
from ...config import ModelConfig
from ...encoders import Encoders, is_pretrained, scratch_shape
from ...errors import ModelError
from ...host import BoxLoss, Encoded, Host, HostOutput, Plans, Stacked, as_patches, stacked
from ...inputs import Batch, Picture
from ...ops.tensors import at_least_fp32, maybe_checkpoint
from ...parts.attention import SingleQueryAttention, feedforward, xavier
from ...parts.box_head import BoxHead
from ...parts.positions import sine_code, sine_positions
from ...parts.stream import TokenStream, blurring_modules, check_depth
from ..settings import SimVgSettings
from .beit3 import Beit3

GENERATION_LAYERS = 2


class QueryLayer(nn.Module):
    """DETR's decoder layer for one query, whose self-attention can only read itself."""

    def __init__(self, config: ModelConfig, inner: int) -> None:
        super().__init__()
        width = config.width
        # Its value and output projections; a lone query needs no others.
        self.own = nn.Sequential(nn.Linear(width, width), nn.Linear(width, width))
        self.attention = SingleQueryAttention(config)
        self.feedforward = feedforward(width, inner, config.dropout)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(config.dropout)
        xavier(self)

    def forward(self, state: Tensor, position: Tensor, *memory: Tensor) -> tuple[Tensor, Tensor]:
        state = self.norms[0](state + self.own(state))
        attended, logits = self.attention(state + position, *memory)
        state = self.norms[1](state + attended)
        return self.norms[2](state + self.dropout(self.feedforward(state))), logits


class SimVg(Host):
    config: SimVgSettings
    compiles_whole = True

    def __init__(self, config: SimVgSettings, encoders: Encoders) -> None:
        shape = _shape(config)
        super().__init__(config, shape["patch"])
        self.beit3 = Beit3(shape, len(encoders.tokenizer), config.position_grid)
        if weights := encoders.checkpoint():
            self.beit3.load_checkpoint(weights)
        layers, inner, width = self.beit3.encoder.layers, self.beit3.width, config.width
        check_depth("frozen_vision_layers", config.frozen_vision_layers, len(layers))
        layers[: config.frozen_vision_layers].requires_grad_(False)
        self.blurring: Any = blurring_modules(config, len(layers), inner, inner)
        self.visual_projection, self.text_projection = (
            nn.Linear(inner, width),
            nn.Linear(inner, width),
        )
        self.query = nn.Parameter(torch.randn(width))
        self.generation = nn.ModuleList(
            QueryLayer(config, 2 * width) for _ in range(GENERATION_LAYERS)
        )
        self.decoder = nn.ModuleList(
            QueryLayer(config, config.feedforward) for _ in range(config.stages)
        )
        self.generation_norm, self.decoder_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.classes, self.box_head = nn.Linear(width, 2), BoxHead(config)
        self.box_head.start_at_prior()
        self.token_branch = nn.ModuleDict(
            {
                "projection": nn.Linear(inner, width),
                "mixer": nn.Linear(width, width),
                "classes": nn.Linear(width, 2),
                "box_head": BoxHead(config),
            }
        ).requires_grad_(config.distillation)
        self.gradient_checkpointing = False

    def picture_parameters(self) -> list[nn.Parameter]:
        return [*self.beit3.vision_embed.parameters(), self.beit3.encoder.embed_positions.A.weight]

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return list(self.beit3.parameters()) if self.config.vision_weights else []

    def departures(self) -> list[str]:
        random = "BEiT-3 started random, because model.vision_weights names no checkpoint."
        return [] if self.config.vision_weights else [random]

    def pretraining_sets(self) -> list[str]:
        return ["COCO", "Visual Genome"] if self.config.vision_weights else []

    def encode_pictures(
        self, pictures: Sequence[Picture], plans: Plans | None = None
    ) -> Sequence[Encoded]:
        """Only the patch embedding: picture and text meet in the first layer."""
        patches = as_patches(pictures, self.config, self.patch)
        padding = {"patches": (~patches.layout.filled[0]).sum(dim=1)}
        tokens = {"patches": self.beit3.embed_pictures(patches)}
        return Stacked(tokens, padding if patches.layout.ragged else {})

    def ground(
        self, batch: Batch, encoded: Sequence[Encoded], plans: Plans | None = None
    ) -> HostOutput:
        stream, text = self._encode_jointly(batch, encoded, plans)
        level, norm = stream.level, self.beit3.encoder.layer_norm
        coverage, width = level.coverage, self.config.width
        visual = self.visual_projection(level.gated(norm.A(level.patches)))
        query = self._generate_query(self.text_projection(norm.B(text)), batch.token_valid)

        keys = visual + coverage.average(sine_positions(coverage.patch_boxes, width))
        state, states, logits = torch.zeros_like(query), [], []
        for layer in self.decoder:
            state, attention_logits = layer(state, query, keys, visual, coverage.valid)
            states.append(state)
            logits.append(attention_logits)
        decoded, attention = self.decoder_norm(torch.stack(states)), torch.stack(logits)
        extras = {"classes": self.classes(decoded)}
        if self.config.distillation:
            branch = self.token_branch
            token = branch["mixer"](branch["projection"](norm.A(level.special[:, 0])) + query)[None]
            extras["token_classes"] = branch["classes"](token)
            extras["token_box"] = branch["box_head"](token, None, coverage)
        boxes = self.box_head(decoded, attention, coverage)
        return HostOutput(boxes, attention, coverage, stream.merges, extras)

    def box_loss(self, output: HostOutput, target_xyxy: Tensor, loss: BoxLoss) -> Tensor:
        """The token branch follows the truth at first, and the decoder as that becomes right."""
        log_object = at_least_fp32(output.extras["classes"]).log_softmax(dim=-1)[..., 0]
        total = loss(output.boxes, target_xyxy) - log_object.sum(dim=0)
        if not self.config.distillation:
            return total
        teacher, box = cxcywh_to_xyxy(output.boxes[-1].detach()), output.extras["token_box"]
        teacher_quality = (log_object[-1].detach().exp() * iou(teacher, target_xyxy)).mean()
        entropy = -at_least_fp32(output.extras["token_classes"]).log_softmax(dim=-1)[0, :, 0]
        from_truth, from_teacher = entropy + loss(box, target_xyxy), entropy + loss(box, teacher)
        return total + 2 * (1 - teacher_quality) * from_truth + teacher_quality * from_teacher

    def _encode_jointly(
        self, batch: Batch, encoded: Sequence[Encoded], plans: Plans | None
    ) -> tuple[TokenStream, Tensor]:
        stream = TokenStream(batch.layout, batch.owner_index, 1, plans)
        stream.advance(stream.by_row(stacked(encoded)["patches"]))
        text = self.beit3.embed_text(batch.token_ids, batch.token_valid)
        for number, layer in enumerate(self.beit3.encoder.layers, 1):
            real = stream.coverage.valid
            valid = torch.cat([torch.ones_like(real[:, :1]), real, batch.token_valid], dim=1)
            tokens, text = maybe_checkpoint(
                self.gradient_checkpointing, layer, stream.tokens, text, valid
            )
            stream.advance(tokens)
            if str(number) in self.blurring:
                stream.blur(number, self.blurring[str(number)], text, batch.token_valid)
        return stream, text

    def _generate_query(self, words: Tensor, valid: Tensor) -> Tensor:
        places = torch.arange(words.shape[1], device=words.device, dtype=self.query.dtype)
        keys, state = words + sine_code(places, words.shape[-1]), torch.zeros_like(words[:, 0])
        for layer in self.generation:
            state, _ = layer(state, self.query, keys, words, valid)
        max_pooled = words.masked_fill(~valid.unsqueeze(-1), -torch.inf).amax(dim=1)
        return self.generation_norm(state) + max_pooled + self.query


def _shape(config: ModelConfig) -> dict[str, Any]:
    name = config.vision_encoder
    shape = {} if is_pretrained(name) else scratch_shape("vision_encoder", name)
    if shape.get("model_type") != "beit3":
        raise ModelError(
            "model.vision_encoder: host simvg needs a shape such as scratch:beit3-base; "
            "its checkpoint goes in model.vision_weights"
        )
    if config.vision_weights and not is_pretrained(config.text_encoder):
        raise ModelError("model.text_encoder: BEiT-3's checkpoint needs its vocabulary, beit3.spm")
    return shape


def build(config: SimVgSettings, encoders: Encoders) -> Host:
    return SimVg(config, encoders)
