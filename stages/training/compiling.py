"""`train.compile`: one graph from a batch of any shape to its losses and flat gradients."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast
from torch import Tensor, distributed
from torch._dynamo import maybe_mark_dynamic
from torch._dynamo.eval_frame import remove_from_cache
from torch._dynamo.exc import ShortenTraceback
from torch._inductor.runtime.cache_dir_utils import default_cache_dir
from torch.nn import functional

from model.errors import first_line
from model.host import Host, Stacked, stacked
from model.inputs import Patches
from model.ops.precision import autocast
from model.ops.tensors import compiled_layers
from stages.common.errors import UsageError
from stages.settings.train import Train
from stages.training.flat_weights import FlatWeights
from stages.training.losses import Found, Losses, Part

CACHE_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
WORDS_STEP = 8  # a CUDA graph is recorded for each shape, so phrases are padded to few lengths
OPTIONS: dict[str, Any] = {
    "size_asserts": False,  # there are thousands of buffers
    "triton.cudagraph_dynamic_shape_warn_limit": None,
}


def keep_compiled_code() -> None:
    """Unless the user has chosen a place. Torch's own is temporary, and differs on each node."""
    if os.environ.get(CACHE_VARIABLE, default_cache_dir()) == default_cache_dir():
        os.environ[CACHE_VARIABLE] = str(Path(torch.hub.get_dir()).with_name("inductor"))


@contextmanager
def compiling(host: Host) -> Iterator[None]:
    """Around a step. Of a host that does not compile whole, the long layers are compiled."""
    try:
        # A graph for each kind of layer or of step. Torch would cut a layer's up for DDP.
        with (
            torch._dynamo.config.patch(
                recompile_limit=64, optimize_ddp=False, trace_autograd_ops=True
            ),
            compiled_layers(not host.compiles_whole),
        ):
            yield
    except ShortenTraceback as error:  # every compiler failure: no C++ compiler, no Triton
        raise UsageError(f"train.compile does not work here: {first_line(error)}") from None


class CompiledBackward:
    """As `Backward`. Autograd's hooks, one for each weight, would take a third of the step."""

    def __init__(
        self, losses: Losses, groups: Sequence[FlatWeights], accelerator: Accelerator
    ) -> None:
        self.losses, self.groups, self.scaler = losses, groups, accelerator.scaler
        self.precision = accelerator.mixed_precision.replace("no", "fp32")
        self.is_alone = accelerator.num_processes == 1
        broadcast([group.flat.detach() for group in groups])

    def compile(self, train: Train, checkpointing: bool, cuda_graphs: bool) -> None:
        """A user's own loss term or encoder family may still break the graph."""
        for each in (CompiledBackward._forward, CompiledBackward._both_ways):
            remove_from_cache(each)  # no guard would tell an earlier model's graph from ours
        options = {**OPTIONS, "triton.cudagraphs": cuda_graphs, "guard_filter_fn": _guards_to_keep}
        # Else torch would keep only the kernels of a graph that switches autocast.
        switches = (f"torch.amp.autocast_mode._{each}_autocast" for each in ("enter", "exit"))
        options["unsafe_marked_cacheable_functions"] = dict.fromkeys(switches, self.precision)
        self.pictures_vary = train.expressions_per_image > 1
        self.compiled: Callable[..., tuple[Found, list[Tensor]]]
        if checkpointing:  # Torch recomputes attention only in a backward graph of its own making.
            forward = torch.compile(self._forward, options=options)
            self.compiled = partial(self._both_ways, forward=forward)
        else:
            self.compiled = torch.compile(self._both_ways, options=options)

    def __call__(self, part: Part) -> Found:
        share = part.box_ratio.new_full((), part.share)
        share = self.scaler.scale(share) if self.scaler else share
        # These are too few to repay a graph of their own, for which other processes would wait.
        if part.batch.layout.ragged or part.is_short:
            found, gradients = self._both_ways(part, share)
        else:
            part = _as_tensors(part, self.losses.host)
            _mark_varying(part, self.losses.host, self.pictures_vary)
            torch.compiler.cudagraph_mark_step_begin()
            found, gradients = self.compiled(part, share)
        for group, gradient in zip(self.groups, gradients, strict=True):
            earlier = group.flat.grad
            group.flat.grad = gradient if earlier is None else earlier.add_(gradient)
            if part.is_last and not self.is_alone:
                distributed.all_reduce(group.flat.grad)
        return found

    def _forward(self, part: Part) -> Found:
        with autocast(self.precision, part.box_ratio.device):
            return self.losses(part)

    def _both_ways(
        self, part: Part, share: Tensor, forward: Callable[[Part], Found] | None = None
    ) -> tuple[Found, list[Tensor]]:
        found = (forward or self._forward)(part)
        weights = [weight for group in self.groups for weight in group.ordered]
        gradients = iter(torch.autograd.grad(found.loss * share, weights, materialize_grads=True))
        flat = [torch.cat([next(gradients).flatten() for _ in g.ordered]) for g in self.groups]
        return found._replace(loss=found.loss.detach()), flat


def _guards_to_keep(guards: Sequence[Any]) -> list[bool]:
    """Checking that no layer or weight has been replaced would take a fifth of the host's time.

    After a graph break, other objects' methods are compiled too, and those need all their guards.
    """
    ours = ("self.losses.", "self.groups[")
    return [not each.name.startswith(ours) or "balancing" in each.name for each in guards]


def _as_tensors(part: Part, host: Host) -> Part:
    """With no list that the graph would follow."""
    batch, length = part.batch, part.batch.token_ids.shape[1]
    if not part.encoded and not isinstance(batch.pictures, Patches):
        batch = replace(batch, pictures=Patches.of(batch.pictures, host.patch, batch.layout))
    spare = (0, min(-length % WORDS_STEP, host.config.max_text_tokens - length))
    ids, valid = (functional.pad(each, spare) for each in (batch.token_ids, batch.token_valid))
    encoded = Stacked(stacked(part.encoded)) if part.encoded else None
    return part._replace(batch=replace(batch, token_ids=ids, token_valid=valid), encoded=encoded)


def _mark_varying(part: Part, host: Host, pictures_vary: bool) -> None:
    """Else torch would compile for the first sizes, and again on finding that they vary."""
    batch, layout, pictures = part.batch, part.batch.layout, part.batch.pictures
    by_token = [layout.patch_boxes, *layout.filled]
    by_token += stacked(part.encoded).values() if part.encoded else [cast(Patches, pictures).pixels]
    if host.config.padding in ("drop", "area"):
        for tensor in (*by_token, batch.token_ids, batch.token_valid):
            maybe_mark_dynamic(tensor, 1)
    if pictures_vary:
        maybe_mark_dynamic(layout.quotas, 1)
        for tensor in filter(torch.is_tensor, (*by_token, layout.grids, layout.margins)):
            maybe_mark_dynamic(tensor, 0)
