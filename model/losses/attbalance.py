"""AttBalance on a host's output. It weighs the box loss too, so `Objective` applies it by name."""

from collections.abc import Callable

from torch import Tensor

from ..host import HostOutput
from ..methods.attbalance import AttBalanceLoss, attbalance_loss
from .settings import AttBalanceConfig


def balance(
    config: AttBalanceConfig,
    output: HostOutput,
    target_xyxy: Tensor,
    box_ratio: Tensor,
    box_loss: Tensor,
    iou: Tensor,
    momentum_logits: Tensor | None,
    gather: Callable[[Tensor], Tensor],
) -> AttBalanceLoss:
    """Eq. 5 on the last `config.layers` attention layers."""
    box_mask, valid = output.coverage.box_mask(target_xyxy), output.coverage.valid

    def supervised(logits: Tensor) -> Tensor:
        logits = _as_one_head(logits, valid) if config.map == "probabilities" else logits
        return logits[-config.layers :]

    logits = supervised(output.attention_logits)
    rho = None if config.rho else logits.new_ones(len(logits))
    return attbalance_loss(
        logits,
        None if momentum_logits is None else supervised(momentum_logits),
        *(box_mask, box_loss, iou, box_ratio, valid, rho),
        weight=config.weight,
        rac=config.rac,
        dat=config.dat,
        gather=gather,
    )


def _as_one_head(logits: Tensor, valid: Tensor) -> Tensor:
    """Logits whose softmax is the mean of the heads' softmaxes."""
    by_head = logits.masked_fill(~valid.unsqueeze(1), -1e30).log_softmax(dim=-1)
    return by_head.logsumexp(dim=-2, keepdim=True)
