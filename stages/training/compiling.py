"""`train.compile`: one graph for the network, the momentum model and the losses, for all shapes."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from torch._dynamo import maybe_mark_dynamic
from torch._dynamo.eval_frame import remove_from_cache
from torch._dynamo.exc import ShortenTraceback
from torch._inductor.runtime.cache_dir_utils import default_cache_dir
from torch.nn import functional

from model.errors import first_line
from model.host import Host, Stacked, stacked
from model.inputs import Patches
from model.ops.tensors import compiled_layers
from stages.common.errors import UsageError
from stages.settings.train import Train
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
        # A graph for each kind of layer or of step. Torch would cut the latter up for DDP.
        with (
            torch._dynamo.config.patch(recompile_limit=64, optimize_ddp=False),
            compiled_layers(not host.compiles_whole),
        ):
            yield
    except ShortenTraceback as error:  # every compiler failure: no C++ compiler, no Triton
        raise UsageError(f"train.compile does not work here: {first_line(error)}") from None


def compile_whole(
    losses: Losses, train: Train, precision: str, cuda_graphs: bool
) -> Callable[[Part], Found]:
    """A user's own loss term or encoder family may still break the graph."""
    remove_from_cache(Losses.compute)  # no guard would tell an earlier model's graph from ours
    options = {**OPTIONS, "triton.cudagraphs": cuda_graphs, "guard_filter_fn": _guards_to_keep}
    # Else torch would keep only the kernels of a graph that turns autocast off, and derive it anew.
    switches = (f"torch.amp.autocast_mode._{each}_autocast" for each in ("enter", "exit"))
    options["unsafe_marked_cacheable_functions"] = dict.fromkeys(switches, precision)
    compiled = torch.compile(losses.compute, options=options)

    def run(part: Part) -> Found:
        # These are too few to repay a graph of their own, for which other processes would wait.
        if part.batch.layout.ragged or part.is_short:
            return losses.compute(part)
        part = _as_tensors(part, losses.host)
        _mark_varying(part, losses.host, pictures_vary=train.expressions_per_image > 1)
        torch.compiler.cudagraph_mark_step_begin()
        return compiled(part)

    return run


def _guards_to_keep(guards: Sequence[Any]) -> list[bool]:
    """Checking that no layer or weight has been replaced would take a fifth of the host's time."""
    return [not each.name.startswith("self.") or "balancing" in each.name for each in guards]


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
