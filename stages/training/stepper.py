"""The pieces of one optimiser step, which `loop.train_step` puts in order."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor
from torch._dynamo.exc import ShortenTraceback
from torch.nn import functional

from model.errors import first_line
from model.host import Encoded, Host, HostOutput, TrueObjects
from model.inputs import Batch
from model.methods.momentum import MomentumModel
from model.objective import Loss, Objective, TrueBoxes
from model.ops.tensors import compiled_layers, to_device
from stages.common.errors import UsageError
from stages.settings.full import Settings
from stages.training.data.batches import Pass
from stages.training.data.chunks import split_pass
from stages.training.data.frozen_cache import FrozenCache
from stages.training.metrics import pass_metrics
from stages.training.schedule import rate_factor, steps_in

Gather = Callable[[Tensor], Tensor]  # from some rows of a pass to all, over all processes


class Part(NamedTuple):
    """What the device holds at once: a pass, or a chunk of one."""

    batch: Batch
    encoded: list[Encoded] | None  # from the frozen cache
    target_xyxy: Tensor
    box_ratio: Tensor
    true_boxes: TrueBoxes | None
    objects: Sequence[TrueObjects]
    gather: Gather
    share: float  # of the step's expressions, over all processes


class Stepper:
    def __init__(
        self,
        host: Host,
        settings: Settings,
        accelerator: Accelerator,
        cache: FrozenCache | None = None,
    ) -> None:
        self.host, self.settings, self.accelerator, self.cache = host, settings, accelerator, cache
        train, balance = settings.train, settings.loss.attbalance
        self.save_memory(train.gradient_checkpointing, chunks=1)
        self.objective, self.balancing = Objective(settings.loss), balance.enabled
        use_momentum = balance.enabled and balance.mrc
        self.momentum = MomentumModel(host, balance.momentum) if use_momentum else None

        self.weights = [weight for weight in host.parameters() if weight.requires_grad]
        loaded = {id(weight) for weight in host.pretrained_parameters()}
        self.pretrained = [weight for weight in self.weights if id(weight) in loaded]
        new = [weight for weight in self.weights if id(weight) not in loaded]
        groups = [{"params": new}, {"params": self.pretrained}]
        optimizer = torch.optim.AdamW(groups, amsgrad=train.amsgrad, fused=True)
        self.network, self.optimizer = accelerator.prepare(host, optimizer)

    def save_memory(self, checkpointing: bool, chunks: int) -> None:
        """Neither changes the loss: rho is still taken over a whole pass, whatever its chunks."""
        self.host.checkpoint_gradients(checkpointing)
        self.chunks = chunks

    @contextmanager
    def scheduled(self, step: int, total: int) -> Iterator[None]:
        """Set all that follows from the step: the rates, dropout's seed, and what is on."""
        train, balance = self.settings.train, self.settings.loss.attbalance
        torch.manual_seed(hash((train.seed, step, self.accelerator.process_index)) % 2**32)
        factor = rate_factor(train, step, total)
        rates = (train.lr, train.lr_pretrained)
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group.update(lr=rate * factor, weight_decay=train.weight_decay)
            group.update(betas=tuple(train.betas), eps=train.epsilon)
        self.balancing = balance.enabled and step < steps_in(balance.until, total)
        self.waiting = self.pretrained if step < steps_in(train.freeze_until, total) else []
        self.metrics: dict[str, Tensor] = {}
        try:
            with compiled_layers(train.compile):
                yield
        except ShortenTraceback as error:  # every compiler failure: no C++ compiler, no Triton
            raise UsageError(f"train.compile does not work here: {first_line(error)}") from None

    def parts(self, passes: list[Pass]) -> Iterator[Part]:
        """Gradients are exchanged only after the last."""
        expressions = sum(sum(each.counts) for each in passes)
        for each in passes:
            chunks = split_pass(each, self.chunks, self.host)
            gather: Gather = partial(self._gather, each.counts)
            # Every process does this or none does, so that their collectives match.
            if self.chunks > 1 and self.balancing and self.settings.loss.attbalance.rho:
                gather = self._gather_ahead(chunks, gather)
            for chunk in chunks:
                share = each.counts[self.accelerator.process_index] / expressions
                share *= len(chunk.box_ratio) / len(each.box_ratio)
                is_last = each is passes[-1] and chunk is chunks[-1]
                with nullcontext() if is_last else self.accelerator.no_sync(self.network):
                    yield self._part(chunk, self.cache, gather, share)

    def forward(self, part: Part) -> HostOutput:
        return self.network(part.batch, part.encoded)

    def loss(self, part: Part, output: HostOutput, with_mrc: bool = True) -> Loss:
        balance, momentum_logits = self.settings.loss.attbalance, None
        if self.balancing and with_mrc and self.momentum:
            teacher: Any = self.momentum.module
            with torch.no_grad(), self.accelerator.autocast():
                momentum_logits = teacher.replayed_attention(
                    part.batch, part.encoded, output.merges
                )
        if balance.enabled and not self.balancing and balance.then_last_box_only:
            output = replace(output, boxes=output.boxes[-1:])
        truth = (part.target_xyxy, part.box_ratio)
        return self.objective(
            self.host,
            output,
            *truth,
            momentum_logits,
            part.gather,
            self.balancing,
            part.true_boxes,
            part.objects,
        )

    def backward(self, part: Part, output: HostOutput, loss: Loss) -> None:
        # Gradients are averaged over the processes, whose shares may differ.
        self.accelerator.backward(loss.total * (part.share * self.accelerator.num_processes))
        for name, mean in pass_metrics(loss, output, part.target_xyxy).items():
            self.metrics[name] = self.metrics.get(name, 0) + mean * part.share

    def update(self) -> dict[str, Tensor]:
        for weight in self.waiting:
            weight.grad = None
        norm = self._clip() / self.accelerator.num_processes
        self.optimizer.step()
        self.optimizer.zero_grad()
        if self.balancing and self.momentum:
            self.momentum.update()
        return self.metrics | {"gradient_norm": norm}

    def read_back(self, found: dict[str, Tensor], stop: bool) -> tuple[dict[str, float], bool]:
        """The step's one read from the device. It also lets all processes agree to stop."""
        values = torch.stack([*found.values(), torch.full_like(found["loss/total"], stop)])
        *summed, stopping = self.accelerator.reduce(values, "sum").tolist()
        rate = self.optimizer.param_groups[0]["lr"]
        return dict(zip(found, summed, strict=True)) | {"lr": rate}, bool(stopping)

    def rehearse(self, passes: list[Pass], headroom: int) -> None:
        """Take a step's memory and `headroom` bytes more, alone, and leave no trace of it."""
        moments = 0 if self.optimizer.state else 2 + self.settings.train.amsgrad
        reserved = headroom + moments * sum(weight.nbytes for weight in self.weights)
        buffers = [buffer.clone() for buffer in self.host.buffers()]
        try:
            # Each step seeds the device's generator, so only the CPU's is put back.
            with torch.random.fork_rng(devices=[]):
                _ballast = torch.empty(reserved, dtype=torch.uint8, device=self.accelerator.device)
                for each in passes:
                    # A second chunk runs beside the gradients, and a third needs no more.
                    for chunk in split_pass(each, self.chunks, self.host)[:2]:
                        part = self._part(chunk, None, lambda rows: rows)
                        self.loss(part, self.host(part.batch)).total.backward()
        finally:
            self.host.zero_grad()
            for buffer, before in zip(self.host.buffers(), buffers, strict=True):
                buffer.copy_(before)

    def _part(
        self, each: Pass, cache: FrozenCache | None, gather: Gather, share: float = 1
    ) -> Part:
        device = self.accelerator.device
        encoded = cache(each.batch.pictures) if cache else None
        target, ratio = to_device(each.target_xyxy, device), to_device(each.box_ratio, device)
        truth = each.true_boxes and TrueBoxes(*(to_device(v, device) for v in each.true_boxes))
        return Part(
            each.batch.to(device), encoded, target, ratio, truth, each.objects, gather, share
        )

    @torch.no_grad()
    def _gather_ahead(self, chunks: list[Pass], gather: Gather) -> Gather:
        """rho ranks a whole pass, so run all its chunks forward first, with the same dropout."""
        seed, rows = int(torch.randint(2**31, ())), []

        def keep(found: Tensor) -> Tensor:
            rows.append(found)
            return found

        torch.manual_seed(seed)
        for chunk in chunks:
            part = self._part(chunk, self.cache, keep)
            self.loss(part, self.host(part.batch, part.encoded), with_mrc=False)
        torch.manual_seed(seed)
        whole = gather(torch.cat(rows))
        return lambda _: whole

    def _gather(self, counts: list[int], rows: Tensor) -> Tensor:
        longest = max(counts)
        padded = self.accelerator.gather(functional.pad(rows, (0, 0, 0, longest - len(rows))))
        return torch.cat([part[:n] for part, n in zip(padded.split(longest), counts, strict=True)])

    def _clip(self) -> Tensor:
        if self.settings.train.clip:
            return self.accelerator.clip_grad_norm_(self.weights, self.settings.train.clip)
        self.accelerator.unscale_gradients()
        return torch.nn.utils.get_total_norm([w.grad for w in self.weights if w.grad is not None])

    def is_finite(self, metrics: dict[str, float]) -> bool:
        # fp16's scaler overflows on purpose now and then, and skips that step.
        watched = ["loss/total"] if self.accelerator.scaler else ["loss/total", "gradient_norm"]
        return all(math.isfinite(metrics[name]) for name in watched)

    def state_dict(self) -> dict[str, Any]:
        scaler = self.accelerator.scaler
        return {
            "trained": trained_layers(self.host),
            "optimizer": self.optimizer.state_dict(),
            "momentum": [w.detach() for w in self.momentum.weights] if self.momentum else None,
            "scaler": scaler.state_dict() if scaler else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        check_trained_layers(state, self.host)
        self.optimizer.load_state_dict(state["optimizer"])
        if self.momentum and state["momentum"]:
            for weight, saved in zip(self.momentum.weights, state["momentum"], strict=True):
                weight.copy_(saved)
        if self.accelerator.scaler and state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])


def trained_layers(host: torch.nn.Module) -> list[str]:
    """Each trained weight's part and shape; transformers may rename the rest."""
    named = host.named_parameters()
    return [f"{name.split('.')[0]}{list(w.shape)}" for name, w in named if w.requires_grad]


def check_trained_layers(state: dict[str, Any], host: torch.nn.Module) -> None:
    if state["trained"] != trained_layers(host):
        raise UsageError(
            "train.resume_from: that run trained other layers, so its optimiser does not fit; to "
            "start from its weights, set train.init_from to the model/ folder of its checkpoint"
        )
