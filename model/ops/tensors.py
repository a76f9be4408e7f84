"""Small tensor helpers that keep a step free of host synchronisation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

_COMPILING = ContextVar("compiling", default=False)


def to_device(values: Any, device: torch.device) -> Tensor:
    if torch.compiler.is_dynamo_compiling():  # a constant on the CPU would rule out CUDA graphs
        return torch.as_tensor(values, device=device)
    # CUDA stages the source before it returns. MPS does not, and may read it after it is freed.
    return torch.as_tensor(values).to(device, non_blocking=device.type == "cuda")


def at_least_fp32(values: Tensor) -> Tensor:
    return values if values.dtype == torch.float64 else values.float()


def standardised(features: Tensor) -> Tensor:
    return nn.functional.layer_norm(features, features.shape[-1:])


def drop(values: Tensor, dropout: nn.Dropout) -> Tensor:
    """`dropout(values)` as one operation, which torch makes it only on a GPU."""
    is_on = dropout.training and dropout.p
    return torch.native_dropout(values, dropout.p, True)[0] if is_on else values


def pad_rows(rows: Sequence[Tensor]) -> Tensor:
    """Stack tensors of unequal first dimension, with zeros after the shorter ones."""
    return rows[0][None] if len(rows) == 1 else pad_sequence(list(rows), batch_first=True)


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def maybe_checkpoint(enabled: bool, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a long layer; if `enabled`, run it again in the backward pass to save its memory."""
    if not torch.compiler.is_compiling() and _COMPILING.get():
        function = partial(_compiled_call(), function)
    if enabled and torch.is_grad_enabled():
        return checkpoint(function, *arguments, use_reentrant=False)
    return function(*arguments)


@contextmanager
def compiled_layers(enabled: bool) -> Iterator[None]:
    """Compile the layers that go through `maybe_checkpoint`, which share a few graphs."""
    token = _COMPILING.set(enabled)
    try:
        yield
    finally:
        _COMPILING.reset(token)


@cache
def _compiled_call() -> Callable[..., Any]:
    return torch.compile(lambda layer, *inputs: layer(*inputs), dynamic=True)


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)
