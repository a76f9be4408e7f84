"""The training loss of any host: the weighted terms in `losses/`, with or without AttBalance.

A term's file has a `Settings` class with its weight under the file's name, and one function that
returns a loss [B] for each expression:

- `box_term(boxes, target_xyxy, config)` compares cxcywh boxes [stages, B, 4] with the truth. The
  host applies it to every box that it trains, and AttBalance weighs it by difficulty.
- `term(output, target_xyxy, config)` reads the whole `HostOutput`, and is added as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from .boxes import cxcywh_to_xyxy, iou
from .components import LOSSES
from .config import LossConfig
from .errors import ModelError
from .host import Host, HostOutput
from .losses.attbalance import balance
from .methods.attbalance import AttBalanceLoss


@dataclass(frozen=True)
class Loss:
    total: Tensor  # the batch's mean
    terms: dict[str, Tensor]  # each [B], unweighted and detached
    iou: Tensor  # [B], of the final box
    attbalance: AttBalanceLoss | None


class Objective:
    def __init__(self, config: LossConfig) -> None:
        self.config = config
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

    def box_loss(self, boxes: Tensor, target_xyxy: Tensor) -> Tensor:
        """The weighted box terms [B], summed over the stages of `boxes` [stages, B, 4]."""
        weighted = (
            getattr(self.config, name) * term(boxes, target_xyxy, self.config)
            for name, term in self.box_terms.items()
        )
        return sum(weighted, boxes.new_zeros(boxes.shape[1]))

    def __call__(
        self,
        host: Host,
        output: HostOutput,
        target_xyxy: Tensor,
        box_ratio: Tensor,
        momentum_logits: Tensor | None = None,
        gather: Callable[[Tensor], Tensor] = lambda rows: rows,
        balancing: bool = True,
    ) -> Loss:
        """Call it outside autocast. Without `balancing`, AttBalance rests even if it is enabled.

        `gather` joins rows from all processes, so that rho is taken over the global batch.
        """
        config, boxes = self.config, output.boxes.detach()
        box_loss = host.box_loss(output, target_xyxy, self.box_loss)
        overlap = iou(cxcywh_to_xyxy(boxes[-1]), target_xyxy)
        terms = {name: term(boxes, target_xyxy, config) for name, term in self.box_terms.items()}
        total, balanced = box_loss.mean(), None
        if balancing and config.attbalance.enabled:
            truth = (target_xyxy, box_ratio)
            balanced = balance(
                config.attbalance, output, *truth, box_loss, overlap, momentum_logits, gather
            )
            total = balanced.total
        for name, term in self.other_terms.items():
            value = term(output, target_xyxy, config)
            total = total + getattr(config, name) * value.mean()
            terms[name] = value.detach()
        return Loss(total, terms, overlap, balanced)
