"""From a batch on the device to its loss and metrics."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from model.host import Encoded, Host, TrueObjects
from model.inputs import Batch
from model.losses.settings import LossSettings
from model.methods.momentum import MomentumModel
from model.objective import Objective, TrueBoxes
from model.ops.tensors import without_autocast
from stages.training.metrics import pass_metrics


class Part(NamedTuple):
    """What the device holds at once: a pass, or a chunk of one."""

    batch: Batch
    encoded: Sequence[Encoded] | None  # from the frozen cache
    target_xyxy: Tensor
    box_ratio: Tensor
    true_boxes: TrueBoxes | None
    objects: Sequence[TrueObjects]
    share: float = 1.0  # of its whole step's loss
    is_last: bool = True  # of this process's parts of that step
    is_short: bool = False  # its step has fewer expressions than the others, at an epoch's end
    # rho ranks the rows of a whole pass. Either they are known, or each process has so many.
    ranked: Tensor | None = None
    counts: list[int] | None = None


class Found(NamedTuple):
    loss: Tensor
    names: list[str]
    metrics: Tensor
    ranked: list[Tensor]  # the part's own rows, if rho is taken


class Losses(nn.Module):
    def __init__(self, host: Host, settings: LossSettings) -> None:
        super().__init__()
        self.host, self.objective, balance = host, Objective(settings), settings.attbalance
        self.balancing = balance.enabled
        self.then_last_box_only = balance.enabled and balance.then_last_box_only
        use_momentum = balance.enabled and balance.mrc
        self.momentum = MomentumModel(host, balance.momentum) if use_momentum else None

    def forward(self, part: Part, with_mrc: bool = True) -> Found:
        """Call it under autocast."""
        output, momentum_logits, own = self.host(part.batch, part.encoded), None, []
        if self.balancing and with_mrc and self.momentum:
            teacher: Any = self.momentum.module
            with torch.no_grad():
                momentum_logits = teacher.replayed_attention(
                    part.batch, part.encoded, output.merges
                )
        if self.then_last_box_only and not self.balancing:
            output = replace(output, boxes=output.boxes[-1:])

        def gather(rows: Tensor) -> Tensor:
            own.append(rows)
            return gather_rows(rows, part.counts) if part.ranked is None else part.ranked

        with without_autocast(part.target_xyxy.device):
            loss = self.objective(
                self.host,
                output,
                *(part.target_xyxy, part.box_ratio, momentum_logits, gather),
                *(self.balancing, part.true_boxes, part.objects),
            )
            return Found(loss.total, *pass_metrics(loss, output, part.target_xyxy), own)


def gather_rows(rows: Tensor, counts: list[int] | None) -> Tensor:
    """All processes' rows, of which each has its number in `counts`."""
    if counts is None:
        return rows
    own = functional.pad(rows, (0, 0, 0, max(counts) - rows.shape[0])).contiguous()
    padded = [torch.empty_like(own) for _ in counts]
    distributed.all_gather(padded, own)
    return torch.cat([each[:count] for each, count in zip(padded, counts, strict=True)])
