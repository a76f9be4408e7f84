"""The training loss of any host: per-stage box losses, with or without AttBalance."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from . import boxes
from .attbalance import attbalance_loss, mass_in_box, relative_rho
from .host import Host, HostOutput


@dataclass(frozen=True)
class AttBalanceConfig:
    weight: float
    rac: bool
    rho: bool
    dat: bool
    layers: int
    map: str = "logits"  # what is averaged over the heads: logits (Eq. 1) or probabilities


@dataclass(frozen=True)
class Objective:
    l1: float
    giou: float
    smooth_l1_beta: float
    attbalance: AttBalanceConfig | None

    def box_terms(self, predicted: Tensor, target_xyxy: Tensor) -> tuple[Tensor, Tensor]:
        """L1 and 1 - GIoU, each [B], summed over the stages of `predicted` [S, B, 4]."""
        target = boxes.xyxy_to_cxcywh(target_xyxy).expand_as(predicted)
        l1 = functional.smooth_l1_loss(
            predicted, target, reduction="none", beta=self.smooth_l1_beta
        )
        giou = boxes.generalised_iou(boxes.cxcywh_to_xyxy(predicted), target_xyxy)
        return l1.sum(dim=(0, 2)), (1 - giou).sum(dim=0)

    def box_loss(self, predicted: Tensor, target_xyxy: Tensor) -> Tensor:
        l1, giou = self.box_terms(predicted, target_xyxy)
        return self.l1 * l1 + self.giou * giou

    def __call__(
        self,
        host: Host,
        output: HostOutput,
        target_xyxy: Tensor,
        box_ratio: Tensor,
        momentum_logits: Tensor | None = None,
        gather: Callable[[Tensor], Tensor] = lambda rows: rows,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The batch's mean loss, and the figures to plot. Call it outside autocast.

        `gather` joins rows from all processes, so that rho is taken over the global batch.
        """
        box_loss = host.box_loss(output, target_xyxy, self.box_loss)
        l1, giou = self.box_terms(output.boxes.detach(), target_xyxy)
        iou = boxes.iou(boxes.cxcywh_to_xyxy(output.boxes[-1].detach()), target_xyxy)
        box_mask, valid = output.coverage.box_mask(target_xyxy), output.coverage.valid
        logits = output.attention_logits
        if self.attbalance and self.attbalance.map == "probabilities":
            logits = _as_one_head(logits, valid)
            momentum_logits = (
                None if momentum_logits is None else _as_one_head(momentum_logits, valid)
            )
        mass = mass_in_box(logits.detach(), box_mask, valid)

        total = box_loss.mean()
        figures = {"loss/l1": l1, "loss/giou": giou, "iou": iou, "attention_in_box": mass[-1]}
        if balance := self.attbalance:
            last = slice(-balance.layers, None)
            rho = torch.ones_like(mass[last, 0])
            if balance.rho:
                rows = gather(torch.cat([mass[last], iou.unsqueeze(0)]).T)
                rho = relative_rho(rows[:, :-1].T, rows[:, -1])
            loss = attbalance_loss(
                logits[last],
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
            if merge.weights is None:
                continue
            real = merge.before.valid
            mean = (merge.weights * real).sum(dim=1, keepdim=True) / real.sum(dim=1, keepdim=True)
            variance = ((merge.weights - mean) ** 2 * real).sum(dim=1) / real.sum(dim=1)
            figures[f"gate_mean/layer{merge.layer}"] = mean
            figures[f"gate_spread/layer{merge.layer}"] = variance.sqrt()
        return total, {name: value.detach().mean() for name, value in figures.items()}


def _as_one_head(logits: Tensor, valid: Tensor) -> Tensor:
    """Logits whose softmax is the mean of the heads' softmaxes."""
    by_head = logits.masked_fill(~valid.unsqueeze(1), -1e30).log_softmax(dim=-1)
    return by_head.logsumexp(dim=-2, keepdim=True)
