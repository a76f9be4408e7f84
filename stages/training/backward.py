"""From a step's parts to the flat tensors' gradients, summed over parts and processes."""

from collections.abc import Sequence
from contextlib import nullcontext

from accelerate import Accelerator

from stages.training.flat_weights import FlatWeights
from stages.training.losses import Found, Losses, Part


class Backward:
    """Through autograd's hooks, with which processes exchange gradients during the last part."""

    def __init__(
        self, losses: Losses, groups: Sequence[FlatWeights], accelerator: Accelerator
    ) -> None:
        self.groups, self.accelerator = groups, accelerator
        # It is on its device already, and a move to `cpu:0` would copy it out of the flat tensors.
        self.network = accelerator.prepare_model(losses, device_placement=False)

    def __call__(self, part: Part) -> Found:
        with nullcontext() if part.is_last else self.accelerator.no_sync(self.network):
            found: Found = self.network(part)
            # Gradients are averaged over the processes, whose shares may differ.
            self.accelerator.backward(found.loss * (part.share * self.accelerator.num_processes))
        for group in self.groups if part.is_last else ():
            group.take_gradients()
        return found
