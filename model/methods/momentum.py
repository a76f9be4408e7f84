"""The slowly moving copy of a model that MRC takes its targets from."""

import copy
from typing import Any

import torch
from torch import Tensor, nn


class MomentumModel:
    """An exponential moving average of `student`, run in evaluation mode without gradients."""

    def __init__(self, student: nn.Module, momentum: float = 0.9) -> None:
        self.momentum = momentum
        # Frozen weights and buffers are shared with the student, not copied.
        frozen = [weight for weight in student.parameters() if not weight.requires_grad]
        shared = {id(tensor): tensor for tensor in (*frozen, *student.buffers())}
        self.module = copy.deepcopy(student, shared).eval()
        self.weights: list[Tensor] = [w for w in self.module.parameters() if w.requires_grad]
        self._student_weights: list[Tensor] = [w for w in student.parameters() if w.requires_grad]
        self.module.requires_grad_(False)

    @torch.no_grad()
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @torch.no_grad()
    def update(self) -> None:
        """Call this after each optimiser step."""
        torch._foreach_lerp_(self.weights, self._student_weights, 1 - self.momentum)
