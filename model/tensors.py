"""Small tensor helpers that keep a step free of host synchronisation."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint


def to_device(values: Tensor | Sequence[Any], device: torch.device) -> Tensor:
    return torch.as_tensor(values).to(device, non_blocking=True)


def at_least_fp32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def pad_rows(rows: Sequence[Tensor]) -> Tensor:
    """Stack tensors of unequal first dimension, with zeros after the shorter ones."""
    return pad_sequence(list(rows), batch_first=True)


def leading_mask(lengths: Sequence[int], device: torch.device) -> Tensor | None:
    """Which of each row's first `max(lengths)` places are filled; None if all are."""
    if min(lengths) == max(lengths):
        return None
    return torch.arange(max(lengths), device=device) < to_device(lengths, device).unsqueeze(1)


def maybe_checkpoint(enabled: bool, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function`; if `enabled`, run it again in the backward pass to save its memory."""
    if enabled and torch.is_grad_enabled():
        return checkpoint(function, *arguments, use_reentrant=False)
    return function(*arguments)


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)
