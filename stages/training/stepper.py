"""The pieces of one optimiser step, which `loop.train_step` puts in order."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from model.host import Host
from model.objective import TrueBoxes
from model.ops.tensors import to_device
from stages.common.errors import UsageError
from stages.runtime.frozen_cache import FrozenCache
from stages.settings.full import Settings
from stages.training.backward import Backward
from stages.training.compiling import CompiledBackward, compiling, keep_compiled_code
from stages.training.data.batches import Pass
from stages.training.data.chunks import split_pass
from stages.training.flat_weights import FlatWeights, state_by_group, state_by_weight
from stages.training.losses import Losses, Part, gather_rows
from stages.training.metrics import Metrics
from stages.training.schedule import rate_factor, steps_in

SUMMED_AT_ONCE = 2**20  # a CPU's norm of many more numbers than this loses the small ones


class Stepper:
    def __init__(
        self,
        host: Host,
        settings: Settings,
        accelerator: Accelerator,
        cache: FrozenCache | None = None,
    ) -> None:
        self.host, self.settings, self.accelerator, self.cache = host, settings, accelerator, cache
        self.losses, train = Losses(host, settings.loss), settings.train
        if train.compile:
            keep_compiled_code()

        self.weights = [weight for weight in host.parameters() if weight.requires_grad]
        loaded = {id(weight) for weight in host.pretrained_parameters()}

        def grouped(weights: Sequence[Tensor]) -> list[FlatWeights | None]:
            """The new ones and the pretrained ones, each of which have their own rate."""
            pairs = list(zip(weights, self.weights, strict=True))
            groups = ([w for w, own in pairs if (id(own) in loaded) == p] for p in (False, True))
            return [FlatWeights(group) if group else None for group in groups]

        self.groups, momentum = grouped(self.weights), self.losses.momentum
        self.averages = grouped(momentum.weights) if momentum else []
        groups = [{"params": [group.flat] if group else []} for group in self.groups]
        # Accelerate's wrapper of an optimiser searches for a package in every step.
        self.optimizer = torch.optim.AdamW(groups, amsgrad=train.amsgrad, fused=True)
        self.scaler = accelerator.scaler or torch.GradScaler(enabled=False)
        kind = CompiledBackward if train.compile and host.compiles_whole else Backward
        self.backward = kind(self.losses, list(filter(None, self.groups)), accelerator)
        self.save_memory(train.gradient_checkpointing, chunks=1)

    def save_memory(self, checkpointing: bool, chunks: int, cuda_graphs: bool = False) -> None:
        """Neither changes the loss: rho is still taken over a whole pass, whatever its chunks."""
        self.host.checkpoint_gradients(checkpointing)
        self.chunks = chunks
        if isinstance(self.backward, CompiledBackward):
            self.backward.compile(self.settings.train, checkpointing, cuda_graphs)

    @contextmanager
    def scheduled(self, step: int, total: int) -> Iterator[None]:
        """Set all that follows from the step: the rates, dropout's seed, and what is on."""
        train, balance = self.settings.train, self.settings.loss.attbalance
        self._seed(hash((train.seed, step, self.accelerator.process_index)) % 2**32)
        factor = rate_factor(train, step, total)
        rates = (train.lr, train.lr_pretrained)
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group.update(lr=rate * factor, weight_decay=train.weight_decay)
            group.update(betas=tuple(train.betas), eps=train.epsilon)
        self.losses.balancing = balance.enabled and step < steps_in(balance.until, total)
        self.waiting = self.groups[1] if step < steps_in(train.freeze_until, total) else None
        self.means: list[Tensor] = []
        with compiling(self.host) if train.compile else nullcontext():
            yield

    def parts(self, passes: list[Pass]) -> Iterator[Part]:
        expressions = sum(sum(each.counts) for each in passes)
        is_short = expressions < self.settings.train.batch_size
        for number, each in enumerate(passes, 1):
            chunks, ranked = split_pass(each, self.chunks, self.host), None
            counts = each.counts if self.accelerator.num_processes > 1 else None
            # Every process does this or none does, so that their collectives match.
            if self.chunks > 1 and self.losses.balancing and self.settings.loss.attbalance.rho:
                ranked, counts = gather_rows(self._rank_ahead(chunks), counts), None
            for chunk in chunks:
                share = each.counts[self.accelerator.process_index] / expressions
                share *= len(chunk.box_ratio) / len(each.box_ratio)
                is_last = number == len(passes) and chunk is chunks[-1]
                yield self._part(chunk, self.cache)._replace(
                    share=share, is_last=is_last, is_short=is_short, ranked=ranked, counts=counts
                )

    def add_gradients(self, part: Part) -> None:
        found = self.backward(part)
        self.names = found.names
        self.means.append(found.metrics * part.share)

    @torch.no_grad()
    def update(self) -> Metrics:
        if self.waiting:
            self.waiting.flat.grad = None
        self.scaler.unscale_(self.optimizer)
        flat = [group.flat for group in self.groups if group]
        gradients = (each.grad.split(SUMMED_AT_ONCE) for each in flat if each.grad is not None)
        norm = get_total_norm([piece for each in gradients for piece in each])
        if self.settings.train.clip:
            clip_grads_with_norm_(flat, self.settings.train.clip, norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        if self.losses.balancing and self.losses.momentum:
            for average, weights in zip(filter(None, self.averages), flat, strict=True):
                average.flat.lerp_(weights, 1 - self.losses.momentum.momentum)
        norm = norm[None] / self.accelerator.num_processes
        vector = torch.cat([torch.stack(self.means).sum(dim=0), norm])
        return Metrics([*self.names, "gradient_norm"], vector, self.optimizer.param_groups[0]["lr"])

    def read_back(self, steps: list[Metrics], stop: bool) -> tuple[list[dict[str, float]], bool]:
        """Training's only read from the device. It also lets all processes agree to stop."""
        flag = torch.full_like(steps[0].vector[:1], stop)
        values = torch.cat([flag, *(each.vector for each in steps)])
        numbers = iter(self.accelerator.reduce(values, "sum").tolist())
        stopping = bool(next(numbers))
        return [{n: next(numbers) for n in each} | {"lr": each.rate} for each in steps], stopping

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
                        with self.accelerator.autocast():
                            loss = self.losses(self._part(chunk, None)).loss
                        loss.backward()
                for group in filter(None, self.groups):
                    group.take_gradients()
        finally:
            self.host.zero_grad()
            self.optimizer.zero_grad()
            for buffer, before in zip(self.host.buffers(), buffers, strict=True):
                buffer.copy_(before)

    def _seed(self, seed: int) -> None:
        """`torch.manual_seed` takes a millisecond, to note a traceback for each absent device."""
        torch.default_generator.manual_seed(seed)
        if self.accelerator.device.type != "cpu":
            torch.get_device_module(self.accelerator.device).manual_seed(seed)

    def _part(self, each: Pass, cache: FrozenCache | None) -> Part:
        device = self.accelerator.device
        encoded = cache(each.batch.pictures) if cache else None
        target, ratio = to_device(each.target_xyxy, device), to_device(each.box_ratio, device)
        truth = each.true_boxes and TrueBoxes(*(to_device(v, device) for v in each.true_boxes))
        return Part(each.batch.to(device), encoded, target, ratio, truth, each.objects)

    @torch.no_grad()
    def _rank_ahead(self, chunks: list[Pass]) -> Tensor:
        """rho ranks a whole pass, so run all its chunks forward first, with the same dropout."""
        seed, rows = int(torch.randint(2**31, ())), []
        self._seed(seed)
        for chunk in chunks:
            part = self._part(chunk, self.cache)
            with self.accelerator.autocast():
                rows += self.losses(part, with_mrc=False).ranked
        self._seed(seed)
        return torch.cat(rows)

    def is_finite(self, metrics: dict[str, float]) -> bool:
        # fp16's scaler overflows on purpose now and then, and skips that step.
        watched = ["loss/total"] if self.accelerator.scaler else ["loss/total", "gradient_norm"]
        return all(math.isfinite(metrics[name]) for name in watched)

    def state_dict(self) -> dict[str, Any]:
        scaler, momentum = self.accelerator.scaler, self.losses.momentum
        return {
            "trained": trained_layers(self.host),
            "optimizer": state_by_weight(self.optimizer.state_dict(), self.groups),
            "momentum": [w.detach() for w in momentum.weights] if momentum else None,
            "scaler": scaler.state_dict() if scaler else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        check_trained_layers(state, self.host)
        self.optimizer.load_state_dict(state_by_group(state["optimizer"], self.groups))
        if self.losses.momentum and state["momentum"]:
            for weight, saved in zip(self.losses.momentum.weights, state["momentum"], strict=True):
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
