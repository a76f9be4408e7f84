"""One optimiser step: the schedule, the passes, and the momentum model."""

import math
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn import functional

from model.host import Host
from model.methods.momentum import MomentumModel
from model.objective import Objective
from model.tensors import to_device
from stages.settings.full import Settings
from stages.settings.train import Train
from stages.training.batches import Pass
from stages.training.checkpoints import check_trained_layers, trained_layers
from stages.training.frozen_cache import FrozenCache
from stages.training.logged import pass_metrics

DROP_FACTOR = 0.1


def step_at(fraction: float, total: int) -> int:
    return round(fraction * total)


def rate_factor(train: Train, step: int, total: int) -> float:
    """The schedule is a function of the step, so it is the same for any number of processes."""
    rising = min(1.0, (step + 1) / max(1, step_at(train.warmup, total)))
    if train.schedule == "cosine":
        return rising * (1 + math.cos(math.pi * step / total)) / 2
    drops = step // max(1, step_at(train.lr_drop, total))
    return rising * DROP_FACTOR ** (drops if train.schedule == "repeated" else min(drops, 1))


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
        host.checkpoint_gradients(train.gradient_checkpointing)
        self.objective = Objective(settings.loss)
        use_momentum = balance.enabled and balance.mrc
        self.momentum = MomentumModel(host, balance.momentum) if use_momentum else None

        self.weights = [weight for weight in host.parameters() if weight.requires_grad]
        loaded = {id(weight) for weight in host.pretrained_parameters()}
        self.pretrained = [weight for weight in self.weights if id(weight) in loaded]
        new = [weight for weight in self.weights if id(weight) not in loaded]
        groups = [{"params": new}, {"params": self.pretrained}]
        optimizer = torch.optim.AdamW(groups, amsgrad=train.amsgrad, fused=True)
        self.network, self.optimizer = accelerator.prepare(host, optimizer)

    def step(self, passes: list[Pass], step: int, total: int) -> dict[str, Tensor]:
        """Train on this process's share. The metrics, summed over processes, are batch means."""
        train, balance = self.settings.train, self.settings.loss.attbalance
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        # Dropout's random state follows from the step, so a resumed run draws the same.
        torch.manual_seed(hash((train.seed, step, rank)) % 2**32)
        factor = rate_factor(train, step, total)
        rates = (train.lr, train.lr_pretrained)
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group.update(lr=rate * factor, weight_decay=train.weight_decay)
            group.update(betas=tuple(train.betas), eps=train.epsilon)
        balancing = balance.enabled and step < step_at(balance.until, total)

        expressions = sum(sum(each.counts) for each in passes)
        metrics: dict[str, Tensor] = {}
        for each in passes:
            share = each.counts[rank] / expressions
            with nullcontext() if each is passes[-1] else self.accelerator.no_sync(self.network):
                loss, found = self._forward(each, balancing)
                # Gradients are averaged over the processes, whose shares may differ.
                self.accelerator.backward(loss * (share * processes))
            metrics = {name: metrics.get(name, 0) + value * share for name, value in found.items()}

        if step < step_at(train.freeze_until, total):
            for weight in self.pretrained:
                weight.grad = None
        metrics["gradient_norm"] = self._clip() / processes
        self.optimizer.step()
        self.optimizer.zero_grad()
        if balancing and self.momentum:
            self.momentum.update()
        return metrics

    def _forward(self, each: Pass, balancing: bool) -> tuple[Tensor, dict[str, Tensor]]:
        device = self.accelerator.device
        encoded = self.cache(each.batch.pictures) if self.cache else None
        batch = each.batch.to(device)
        momentum_logits = None
        output = self.network(batch, encoded)
        if balancing and self.momentum:
            with self.accelerator.autocast():
                momentum_logits = self.momentum(batch, encoded, output.merges).attention_logits
        balance = self.settings.loss.attbalance
        if balance.enabled and not balancing and balance.then_last_box_only:
            output = replace(output, boxes=output.boxes[-1:])
        gather = partial(self._gather, each.counts)
        target, ratio = to_device(each.target_xyxy, device), to_device(each.box_ratio, device)
        loss = self.objective(self.host, output, target, ratio, momentum_logits, gather, balancing)
        return loss.total, pass_metrics(loss, output, target)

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
