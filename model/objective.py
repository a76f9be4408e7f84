"""The training loss of any host: per-stage box losses, with or without AttBalance."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from . import boxes
from .attbalance import attbalance_loss, mass_in_box, relative_rho
from .host import HostOutput


@dataclass(frozen=True)
class AttBalanceConfig:
    weight: float
    rac: bool
    rho: bool
    dat: bool
    layers: int


@dataclass(frozen=True)
class Objective:
    l1: float
    giou: float
    smooth_l1_beta: float
    attbalance: AttBalanceConfig | None

    def __call__(
        self,
        output: HostOutput,
        target_xyxy: Tensor,
        box_ratio: Tensor,
        momentum_logits: Tensor | None = None,
        gather: Callable[[Tensor], Tensor] = lambda rows: rows,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The batch's mean loss, and the figures to plot. Call it outside autocast.

        `gather` joins rows from all processes, so that rho is taken over the global batch.
        """
        target = boxes.xyxy_to_cxcywh(target_xyxy).expand_as(output.boxes)
        predicted = boxes.cxcywh_to_xyxy(output.boxes)
        beta = self.smooth_l1_beta
        l1 = functional.smooth_l1_loss(output.boxes, target, reduction="none", beta=beta)
        l1 = l1.sum(dim=(0, 2))
        giou = (1 - boxes.generalised_iou(predicted, target_xyxy)).sum(dim=0)
        box_loss = self.l1 * l1 + self.giou * giou
        iou = boxes.iou(predicted[-1].detach(), target_xyxy)
        box_mask, valid = output.coverage.box_mask(target_xyxy), output.coverage.valid
        mass = mass_in_box(output.attention_logits.detach(), box_mask, valid)

        total = box_loss.mean()
        figures = {"loss/l1": l1, "loss/giou": giou, "iou": iou, "attention_in_box": mass[-1]}
        if balance := self.attbalance:
            last = slice(-balance.layers, None)
            rho = torch.ones_like(mass[last, 0])
            if balance.rho:
                rows = gather(torch.cat([mass[last], iou.unsqueeze(0)]).T)
                rho = relative_rho(rows[:, :-1].T, rows[:, -1])
            loss = attbalance_loss(
                output.attention_logits[last],
                None if momentum_logits is None else momentum_logits[last],
                *(box_mask, box_loss, iou, box_ratio, valid, rho),
                weight=balance.weight,
                rac=balance.rac,
                dat=balance.dat,
            )
            total = loss.total
            first = len(mass) - len(rho) + 1
            figures |= {
                "loss/rac": loss.rac,
                "loss/mrc": loss.mrc,
                "difficulty/actual": loss.actual_difficulty,
                "difficulty/objective": loss.objective_difficulty,
                **{f"rho/layer{n}": value for n, value in enumerate(loss.rho, first)},
            }
        figures["loss/total"] = total
        for merge in output.merges:
            real = merge.before.valid
            mean = (merge.weights * real).sum(dim=1, keepdim=True) / real.sum(dim=1, keepdim=True)
            variance = ((merge.weights - mean) ** 2 * real).sum(dim=1) / real.sum(dim=1)
            figures[f"gate_mean/layer{merge.layer}"] = mean
            figures[f"gate_spread/layer{merge.layer}"] = variance.sqrt()
        return total, {name: value.detach().mean() for name, value in figures.items()}
