"""The tensors of a host's output that an answer is made from. An exported graph ends with them."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from .. import boxes
from ..frames import Frame
from ..host import HostOutput
from ..methods.attbalance import attention_log_probabilities
from .findings import EVIDENCE, Finding, read_finding
from .objects import distinct_objects

SMALLEST_SHARE = 1e-3


@torch.no_grad()
def read_findings(
    output: HostOutput,
    frames: Sequence[Frame],
    sizes: Sequence[Sequence[int]],
    reading: int | None = None,
) -> list[Finding]:
    """`frames` and `sizes`, a width and a height, are those of each row's picture."""
    arrays = _arrays(answer_tensors(output))
    nothing: Sequence[np.ndarray | None] = [None] * len(frames)
    objects = _objects(output, reading) or nothing
    return [
        read_finding({name: each[row] for name, each in arrays.items()}, *of_picture)
        for row, of_picture in enumerate(zip(objects, frames, sizes, strict=True))
    ]


def answer_tensors(output: HostOutput) -> dict[str, Tensor]:
    """Each has a row for each phrase; see `read_finding`."""
    evidence, tensors = box_evidence(output), {"box": output.boxes[-1]}
    if output.confidence is not None:
        evidence["confidence"] = output.confidence
    if (matches := output.matches) is not None:
        evidence["best_match"] = matches.logits.amax(dim=1)
        tensors |= {"match_xyxy": matches.xyxy, "match_logits": matches.logits}
    if output.untrained_box is not None:
        tensors["untrained_box"] = output.untrained_box
    return tensors | {EVIDENCE + name: each for name, each in evidence.items()}


def _objects(output: HostOutput, reading: int | None) -> list[np.ndarray]:
    # The code that a model carries may detect no classes, or give their objects ready-made.
    if not (detections := vars(output).get("detections")):
        return [each.double().numpy() for each in vars(output).get("objects") or ()]
    pictures = {id(each): each for each in detections}
    objects = {key: distinct_objects(_arrays(each), reading) for key, each in pictures.items()}
    return [objects[id(each)] for each in detections]


def _arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: each.cpu().double().numpy() for name, each in tensors.items()}


def box_evidence(output: HostOutput) -> dict[str, Tensor]:
    """Signs [B], from what every host outputs, that its box is right.

    Saved models hold a weight for each name, so a name never changes its meaning.
    """
    stages, coverage = boxes.cxcywh_to_xyxy(output.boxes), output.coverage
    attention = attention_log_probabilities(output.attention_logits, coverage.valid).exp()
    inside = coverage.box_mask(stages[-1])
    mass = (attention * inside).sum(dim=-1)
    area = inside * coverage.token_area
    covered = area.sum(dim=-1, keepdim=True).clamp_min(boxes.TINY_AREA)
    shares = {
        "attention_in_box": mass[-1],
        "all_attention_in_box": mass.mean(dim=0),
        # What the attention has in common with one that is spread evenly over the box.
        "attention_fills_box": attention[-1].minimum(area / covered).sum(dim=-1),
        "box_share": covered.squeeze(-1) / coverage.token_area.sum(dim=-1),
    }
    if len(stages) > 1:
        shares["stage_agreement"] = boxes.iou(stages[:-1], stages[-1]).mean(dim=0)
    return {name: share.logit(SMALLEST_SHARE) for name, share in shares.items()}
