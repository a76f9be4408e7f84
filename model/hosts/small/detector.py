"""OWL-ViT's frozen detection heads, which give each visual token a box and a class embedding."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ... import boxes
from ...encoders import Encoders, is_pretrained
from ...layout import Layout
from ...parts.patches import patch_cells
from ...pretrained.weights import load_strictly

TOWERS = r"^owlvit\.(?!text_projection)"
LOGIT_MARGIN = 1e-4  # OWL-ViT's, which keeps the last row's and column's box bias finite


class DetectionHeads(nn.Module):
    """The modules are named as in the checkpoint."""

    def __init__(self, encoders: Encoders, visual_width: int, text_width: int) -> None:
        super().__init__()

        def layers(width: int, **outputs: int) -> nn.ModuleDict:
            return nn.ModuleDict({name: nn.Linear(width, n) for name, n in outputs.items()})

        self.layer_norm = nn.LayerNorm(visual_width)
        self.box_head = layers(visual_width, dense0=visual_width, dense1=visual_width, dense2=4)
        self.class_head = layers(visual_width, dense0=text_width, logit_shift=1, logit_scale=1)
        self.owlvit = nn.ModuleDict(
            {"text_projection": nn.Linear(text_width, text_width, bias=False)}
        )
        is_new = not encoders.saved and is_pretrained(encoders.config.vision_encoder)
        if is_new and (weights := encoders.checkpoint(of_encoder=True)):
            load_strictly(self, weights, unused=TOWERS)
        self.requires_grad_(False)

    def forward(self, tokens: Tensor, layout: Layout) -> dict[str, Tensor]:
        """`tokens` [P, 1 + N, D] come after the final norm and led by [CLS]."""
        features, head = self.layer_norm(tokens[:, 1:] * tokens[:, :1]), self.box_head
        hidden = functional.gelu(head["dense1"](functional.gelu(head["dense0"](features))))
        logits = head["dense2"](hidden).float() + _box_bias(layout)
        shift, scale = (self.class_head[name](features) for name in ("logit_shift", "logit_scale"))
        return {
            "features": features,
            "boxes": boxes.cxcywh_to_xyxy(logits.sigmoid()).clamp(0, 1),
            "classes": functional.normalize(self.class_head["dense0"](features), dim=-1),
            "shift_scale": torch.cat([shift, functional.elu(scale) + 1], dim=-1),
        }

    def queries(self, pooled_text: Tensor) -> Tensor:
        return functional.normalize(self.owlvit["text_projection"](pooled_text), dim=-1)


def class_logits(cosines: Tensor, shift_scale: Tensor) -> Tensor:
    """From each token's cosines with some queries [B, N, Q], and its own two numbers [B, N, 2]."""
    return (cosines + shift_scale[..., :1]) * shift_scale[..., 1:]


def _box_bias(layout: Layout) -> Tensor:
    """Each token's box starts at its cell's far corner, and as large as the cell."""
    corners = ((patch_cells(layout) + 1) / layout.grids.unsqueeze(1)).flip(-1)
    start = torch.cat([corners, corners[:, :1].expand_as(corners)], dim=-1)
    return (start + LOGIT_MARGIN).log() - (LOGIT_MARGIN - start).log1p()
