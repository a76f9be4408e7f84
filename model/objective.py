"""The training loss of any host: the weighted terms in `losses/`, with or without AttBalance.

A term has its weight under its file's name, in the file's class `Settings`, and one function that
returns a loss [B] for each expression:

- `box_term(boxes, target_xyxy, config)` compares cxcywh boxes [stages, B, 4] with the truth. The
  host applies it to every box that it trains, and AttBalance weighs it by difficulty.
- `term(output, target_xyxy, config)` reads the whole `HostOutput`, and is added as it is.

The host's own `match_loss` is added too. An absence has no other loss, but for a `term` whose
file sets `ON_ABSENCES = True`, which is given a box of zeros for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .boxes import cxcywh_to_xyxy, iou
from .components import LOSSES
from .coverage import Coverage
from .errors import ModelError
from .host import Host, HostOutput, TrueObjects
from .losses.attbalance import balance
from .losses.settings import LossSettings
from .methods.attbalance import AttBalanceLoss


class TrueBoxes(NamedTuple):
    """All the boxes of each row. A row with none is an absence, and those come last."""

    xyxy: Tensor  # [rows, M, 4], as fractions of the canvas
    valid: Tensor  # [rows, M]


@dataclass(frozen=True)
class Loss:
    total: Tensor  # the mean over the B expressions, whose loss includes the absences'
    terms: dict[str, Tensor]  # each [B] or their mean, unweighted and detached
    iou: Tensor  # [B], of the final box
    attbalance: AttBalanceLoss | None


class Objective:
    def __init__(self, config: LossSettings) -> None:
        if config.attbalance.enabled:
            own_weights = config.attbalance.model_dump(include={"l1", "giou"}, exclude_none=True)
            config = config.model_copy(update=own_weights)
        self.config = config
        self.on_absences: set[str] = set()
        self.box_terms: dict[str, Callable[..., Tensor]] = {}
        self.other_terms: dict[str, Callable[..., Tensor]] = {}
        # Floating-point sums depend on their order, and L1 has always come before GIoU.
        for name in sorted(set(LOSSES.names()) - {"attbalance"}, key=lambda n: (n != "l1", n)):
            module = LOSSES.load(name)
            if not isinstance(getattr(config, name, None), float | int):
                raise ModelError(f"losses/{name}.py: its class Settings needs a weight, {name}")
            if not hasattr(module, "box_term") and not hasattr(module, "term"):
                raise ModelError(f"losses/{name}.py must define box_term or term")
            if not getattr(config, name):
                continue
            if hasattr(module, "box_term"):
                self.box_terms[name] = module.box_term
            else:
                self.other_terms[name] = module.term
                if getattr(module, "ON_ABSENCES", False):
                    self.on_absences.add(name)

    def box_loss(self, boxes: Tensor, target_xyxy: Tensor) -> Tensor:
        """The weighted box terms [B], summed over the stages of `boxes` [stages, B, 4]."""
        return self._weighted(self._box_terms(boxes, target_xyxy), boxes)

    def _box_terms(self, boxes: Tensor, target_xyxy: Tensor) -> dict[str, Tensor]:
        return {
            name: term(boxes, target_xyxy, self.config) for name, term in self.box_terms.items()
        }

    def _weighted(self, terms: dict[str, Tensor], boxes: Tensor) -> Tensor:
        weighted = [getattr(self.config, name) * value for name, value in terms.items()]
        return reduce(torch.add, weighted) if weighted else boxes.new_zeros(boxes.shape[1])

    def __call__(
        self,
        host: Host,
        output: HostOutput,
        target_xyxy: Tensor,
        box_ratio: Tensor,
        momentum_logits: Tensor | None = None,
        gather: Callable[[Tensor], Tensor] = lambda rows: rows,
        balancing: bool = True,
        true_boxes: TrueBoxes | None = None,
        objects: Sequence[TrueObjects] = (),
    ) -> Loss:
        """Call it outside autocast. Without `balancing`, AttBalance rests even if it is enabled.

        `gather` joins rows from all processes, so that rho is taken over the global batch. The
        targets are those of the output's first rows; any further rows are absences.
        """
        config, count = self.config, len(target_xyxy)
        present = without_absences(output, count)
        # Hosts and terms take a target for every row. An absence borrows one, and is then cut off.
        absences = output.boxes.shape[1] - count
        borrowed = target_xyxy[:1].expand(absences, 4)
        targets = torch.cat([target_xyxy, borrowed]) if absences else target_xyxy
        own = self._box_terms(output.boxes, targets)

        def loss(boxes: Tensor, target_xyxy: Tensor) -> Tensor:
            is_own = boxes is output.boxes and target_xyxy is targets
            return self._weighted(own, boxes) if is_own else self.box_loss(boxes, target_xyxy)

        box_loss = host.box_loss(output, targets, loss)[:count]
        overlap = iou(cxcywh_to_xyxy(present.boxes[-1].detach()), target_xyxy)
        terms = {name: value.detach()[:count] for name, value in own.items()}
        terms["box"] = box_loss.detach()
        total, balanced = box_loss.mean(), None
        if balancing and config.attbalance.enabled:
            truth = (target_xyxy, box_ratio)
            if momentum_logits is not None:
                momentum_logits = momentum_logits[:, :count]
            balanced = balance(
                config.attbalance, present, *truth, box_loss, overlap, momentum_logits, gather
            )
            total = balanced.total
        for name, term in self.other_terms.items():
            if name in self.on_absences:
                value = term(output, functional.pad(target_xyxy, (0, 0, 0, absences)), config)
                value = value * (len(value) / count)
            else:
                value = term(output, targets, config)[:count]
            total = total + getattr(config, name) * value.mean()
            terms[name] = value.detach()
        true_boxes = true_boxes or TrueBoxes(
            target_xyxy[:, None], target_xyxy.new_ones(count, 1, dtype=torch.bool)
        )
        matching = host.match_loss(output, *true_boxes, self.box_loss)
        named = {"matches": matching} if isinstance(matching, Tensor) else matching or {}
        if objects:
            named["classes"] = host.class_loss(output, objects)
        if named:
            # Divided as the other terms are, so that a step is the same however it is cut up.
            total = total + reduce(torch.add, named.values()).sum() / count
            terms |= {name: value.detach().sum() / count for name, value in named.items()}
        return Loss(total, terms, overlap, balanced)


def without_absences(output: HostOutput, count: int) -> HostOutput:
    """The output with the boxes, attention and coverage of its first `count` rows only."""
    if count == output.boxes.shape[1]:
        return output
    whole = output.coverage
    return replace(
        output,
        boxes=output.boxes[:, :count],
        attention_logits=output.attention_logits[:, :count],
        coverage=Coverage(whole.patch_boxes[:count], whole.patch_tokens[:count], whole.length),
    )
