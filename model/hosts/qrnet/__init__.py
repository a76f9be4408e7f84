"""QRNet: Swin with query-aware dynamic attention, multiscale fusion, and TransVG's fusion."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...config import ModelConfig
from ...coverage import Coverage
from ...encoders import Encoders, is_pretrained
from ...host import Encoded, Host, HostOutput, Plans
from ...inputs import Batch, Picture, normalised_canvases, patch_boxes
from ...ops.tensors import compiled_layers, maybe_checkpoint, pad_rows, to_device
from ...parts.fusion import RegFusion
from ...parts.patches import same_shapes
from ...parts.stream import TokenStream, blurring_modules, check_depth
from ...parts.text import load_text_encoder, read_text
from .dynamic_attention import DynamicAttention

Grid = tuple[int, int]
DROP_PATH = 0.2


class QrNet(Host):
    def __init__(self, config: ModelConfig, encoders: Encoders) -> None:
        encoders.require("vision_encoder", "swin")
        changes = {"drop_path_rate": DROP_PATH} if is_pretrained(config.vision_encoder) else {}
        swin: Any = encoders.load("vision_encoder", **changes)  # type: ignore[arg-type]
        widths = [swin.config.embed_dim * 2**n for n in range(len(swin.config.depths))]
        super().__init__(config, swin.config.patch_size * 2 ** (len(widths) - 1))
        self.vision_encoder = swin
        check_depth("frozen_vision_layers", config.frozen_vision_layers, len(widths))
        if config.frozen_vision_layers:
            swin.embeddings.requires_grad_(False)
            swin.encoder.layers[: config.frozen_vision_layers].requires_grad_(False)
        self.text_encoder = load_text_encoder(config, encoders)
        text_width, width = self.text_encoder.config.hidden_size, config.width
        self.stage_gates = nn.ModuleList(DynamicAttention(text_width, each) for each in widths)
        self.stage_norms = nn.ModuleList(nn.LayerNorm(each) for each in widths[:-1])
        self.laterals = nn.ModuleList(nn.Linear(each, width) for each in widths)
        self.scale_gates = nn.ModuleList(DynamicAttention(text_width, width) for _ in widths[:-1])
        self.scale_embedding = nn.Parameter(torch.randn(2, width))
        # Swin's windows need the whole grid, so ToB has one place: the fused map.
        self.blurring: Any = blurring_modules(config, 1, width, text_width)
        self.text_projection = nn.Linear(text_width, width)
        self.visual_projection = nn.Linear(width, width)
        self.fusion = RegFusion(config, [config.position_grid, (config.position_grid + 1) // 2])
        self.gradient_checkpointing = False

    def picture_parameters(self) -> list[nn.Parameter]:
        swin = self.vision_encoder
        return [*swin.embeddings.parameters(), *swin.encoder.layers[0].blocks.parameters()]

    def encode_pictures(
        self, pictures: Sequence[Picture], plans: Plans | None = None
    ) -> list[Encoded]:
        """Swin's first stage: the text gates every later one."""
        canvases = normalised_canvases(pictures)
        rows: dict[int, Tensor] = {}
        for group in same_shapes([each.frame.grid(1) for each in pictures]):
            cells, grid = self.vision_encoder.embeddings(torch.stack([canvases[n] for n in group]))
            rows.update(zip(group, self._run_stage(0, cells, grid).unbind(), strict=True))
        return [{"stage1": rows[index]} for index in range(len(pictures))]

    def ground(
        self, batch: Batch, encoded: Sequence[Encoded], plans: Plans | None = None
    ) -> HostOutput:
        text = read_text(self.text_encoder, batch)[0]
        pictures = [batch.pictures[owner] for owner in batch.owners]
        by_row: dict[int, Tensor] = {}
        for group in same_shapes([each.frame.grid(1) for each in pictures]):
            cells = torch.stack([encoded[batch.owners[row]]["stage1"] for row in group])
            grid = pictures[group[0]].frame.grid(self.vision_encoder.config.patch_size)
            query = text[to_device(group, text.device), 0]
            fused = self._fuse_scales(self.stage_maps(cells, grid, query), query)
            by_row.update(zip(group, fused.unbind(), strict=True))
        maps = [by_row[row] for row in range(len(pictures))]

        stream = TokenStream(batch.layout, batch.owner_index, 0, plans)
        stream.advance(pad_rows([each.flatten(0, 1) for each in maps]))
        for module in self.blurring.values():
            stream.blur(1, module, text, batch.token_valid)
        coarse = pad_rows([each[::2, ::2].flatten(0, 1) for each in maps])
        boxes = pad_rows([patch_boxes(picture.frame, 2 * self.patch) for picture in pictures])
        scales = [
            (stream.tokens, stream.coverage),
            (coarse, Coverage.unmerged(to_device(boxes, text.device))),
        ]
        levels = [
            (self.visual_projection(cells + embedding), covered)
            for (cells, covered), embedding in zip(scales, self.scale_embedding, strict=True)
        ]
        found, logits, coverage = self.fusion(self.text_projection(text), batch.token_valid, levels)
        return HostOutput(found, logits, coverage, stream.merges)

    def stage_maps(self, cells: Tensor, grid: Grid, query: Tensor) -> list[Tensor]:
        """Each stage's gated and normalised map [B, rows, columns, C], from the first's cells."""
        stages, maps = self.vision_encoder.encoder.layers, []
        for number, norm in enumerate([*self.stage_norms, self.vision_encoder.layernorm]):
            if number:
                cells = stages[number - 1].downsample(cells, grid)
                grid = (grid[0] // 2, grid[1] // 2)
                cells = self._run_stage(number, cells, grid)
            cells = self.stage_gates[number](cells, query)
            maps.append(norm(cells).unflatten(1, grid))
        return maps

    def _run_stage(self, number: int, cells: Tensor, grid: Grid) -> Tensor:
        for block in self.vision_encoder.encoder.layers[number].blocks:
            # Without `always_partition`, a small picture would shrink the block's window for good.
            always_partition = True
            # Tracing Swin's windows for all shapes at once takes many minutes.
            with compiled_layers(False):
                cells = maybe_checkpoint(
                    self.gradient_checkpointing, block, cells, grid, always_partition
                )[0]
        return cells

    def _fuse_scales(self, maps: list[Tensor], query: Tensor) -> Tensor:
        maps = [lateral(each) for lateral, each in zip(self.laterals, maps, strict=True)]
        for n in reversed(range(len(maps) - 1)):
            maps[n] = maps[n] + maps[n + 1].repeat_interleave(2, dim=1).repeat_interleave(2, dim=2)
        fused = maps[0]
        for gate, coarser in zip(self.scale_gates, maps[1:], strict=True):
            gated = gate(fused.flatten(1, 2), query).view(fused.shape).permute(0, 3, 1, 2)
            fused = coarser + functional.avg_pool2d(gated, 2).permute(0, 2, 3, 1)
        return fused


def build(config: ModelConfig, encoders: Encoders) -> Host:
    return QrNet(config, encoders)
