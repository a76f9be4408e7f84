"""Holds the trained weights in a few flat tensors, so that an update is a few operations."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

ALIGNMENT = 16  # numbers; the fastest kernels want a weight to start at a multiple of it


class FlatWeights:
    """Each of `weights` becomes a view of `flat`."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self.weights = weights
        self._order = sorted(range(len(weights)), key=lambda n: weights[n].numel() % ALIGNMENT > 0)
        self.ordered = [weights[n] for n in self._order]
        with torch.no_grad():
            self.flat = nn.Parameter(parameters_to_vector(self.ordered))
            vector_to_parameters(self.flat, self.ordered)

    def take_gradients(self) -> None:
        """Move them from the weights to `flat`."""
        found = [torch.zeros_like(w) if w.grad is None else w.grad for w in self.ordered]
        self.flat.grad = torch._utils._flatten_dense_tensors(found)
        for weight in self.ordered:
            weight.grad = None

    def split(self, state: dict[str, Tensor]) -> list[dict[str, Tensor]]:
        """Each weight's part of the optimiser's state for `flat`."""
        parts = [{"step": state["step"]} for _ in self.weights]
        for name in state.keys() - {"step"}:
            pieces = state[name].split([weight.numel() for weight in self.ordered])
            for n, piece in zip(self._order, pieces, strict=True):
                parts[n][name] = piece.view_as(self.weights[n])
        return parts

    def join(self, parts: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
        """The reverse of `split`. A weight that never had a gradient may have no state."""
        oldest = max(filter(None, parts), key=lambda part: part["step"])

        def piece(n: int, name: str) -> Tensor:
            return parts[n].get(name, oldest[name].new_zeros(self.weights[n].shape)).flatten()

        names = oldest.keys() - {"step"}
        joined = {name: torch.cat([piece(n, name) for n in self._order]) for name in names}
        return joined | {"step": oldest["step"].clone()}


def state_by_weight(state: dict[str, Any], groups: Sequence[FlatWeights | None]) -> dict[str, Any]:
    """As the optimiser would give it for the weights themselves, which is how it is stored."""
    stored: dict[str, Any] = {"state": {}, "param_groups": []}
    for group, settings in zip(groups, state["param_groups"], strict=True):
        start = sum(len(each["params"]) for each in stored["param_groups"])
        numbers = list(range(start, start + len(group.weights))) if group else []
        stored["param_groups"].append(settings | {"params": numbers})
        if group and (own := state["state"].get(settings["params"][0])):
            stored["state"] |= zip(numbers, group.split(own), strict=True)
    return stored


def state_by_group(stored: dict[str, Any], groups: Sequence[FlatWeights | None]) -> dict[str, Any]:
    """The reverse of `state_by_weight`."""
    state: dict[str, Any] = {"state": {}, "param_groups": []}
    for number, (group, settings) in enumerate(zip(groups, stored["param_groups"], strict=True)):
        parts = [stored["state"].get(n, {}) for n in settings["params"]]
        state["param_groups"].append(settings | {"params": [number] if group else []})
        if group and any(parts):
            state["state"][number] = group.join(parts)
    return state
