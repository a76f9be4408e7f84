"""The metrics that are logged for one training pass."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from model.host import HostOutput
from model.methods.attbalance import mass_in_box
from model.objective import Loss, without_absences
from model.parts.stream import Blur, stack_blurs


@dataclass(frozen=True)
class Metrics(Mapping[str, Tensor]):
    """A step's numbers by name, as one tensor that stays on the device until it is logged."""

    names: Sequence[str]
    vector: Tensor
    rate: float

    def __getitem__(self, name: str) -> Tensor:
        return dict(zip(self.names, self.vector, strict=True))[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@torch.no_grad()
def pass_metrics(loss: Loss, output: HostOutput, target_xyxy: Tensor) -> tuple[list[str], Tensor]:
    """Each curve's name, and their means over the batch."""
    output = without_absences(output, len(target_xyxy))
    metrics = {f"loss/{name}": value for name, value in loss.terms.items()}
    metrics |= {"loss/total": loss.total, "iou": loss.iou}
    if balanced := loss.attbalance:
        first_layer = len(output.attention_logits) - len(balanced.rho) + 1
        metrics |= {
            "attention_in_box": balanced.mass[-1],
            "loss/rac": balanced.rac,
            "loss/mrc": balanced.mrc,
            "difficulty/actual": balanced.actual_difficulty,
            "difficulty/objective": balanced.objective_difficulty,
            **{f"rho/layer{n}": value for n, value in enumerate(balanced.rho, first_layer)},
        }
    else:
        box_mask, valid = output.coverage.box_mask(target_xyxy), output.coverage.valid
        metrics["attention_in_box"] = mass_in_box(output.attention_logits[-1:], box_mask, valid)
    if blurs := stack_blurs(output.merges):
        weights, real = blurs[0].sigmoid(), blurs[1].valid
        shares = real / real.sum(dim=1, keepdim=True)
        mean = (weights * shares).sum(dim=1)
        spread = ((weights - mean.unsqueeze(1)) ** 2 * shares).sum(dim=1).sqrt()
        layers = [merge.layer for merge in output.merges if isinstance(merge, Blur)]
        for name, values in (("gate_mean", mean), ("gate_spread", spread)):
            means = values.view(-1, len(layers)).mean(dim=0)
            metrics |= {f"{name}/layer{layer}": means[n] for n, layer in enumerate(layers)}
    by_row = {name: value for name, value in metrics.items() if value.shape == loss.iou.shape}
    means = torch.stack(list(by_row.values())).mean(dim=1)
    metrics |= {name: means[n] for n, name in enumerate(by_row)}
    return list(metrics), torch.stack([v.mean() if v.ndim else v for v in metrics.values()])
