"""Runs a host over a stream of pictures, each with its phrases."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from . import boxes
from .host import Host, HostOutput
from .inputs import Picture
from .precision import autocast
from .preprocessing import Preprocessor

Tag = TypeVar("Tag")
# Visual tokens in one pass. A CPU is fastest while they fit its caches, a GPU when it is full.
CPU_TOKENS, GPU_TOKENS = 4096, 131_072


@dataclass(frozen=True)
class Request(Generic[Tag]):
    picture: Picture
    phrases: Sequence[str]
    tag: Tag  # the caller's own, handed back with the answers


@dataclass(frozen=True)
class Answers(Generic[Tag]):
    """One pass of the host. Row i answers phrase `rows[i][1]` of request `rows[i][0]`."""

    rows: list[tuple[Request[Tag], int]]
    output: HostOutput

    def relative_boxes(self) -> Tensor:
        """[B, 4] xyxy as fractions of each picture, in float64 on the CPU."""
        on_canvas = boxes.cxcywh_to_xyxy(self.output.boxes[-1].cpu().double())
        frames = (request.picture.frame for request, _ in self.rows)
        return torch.stack([f.to_picture(box) for f, box in zip(frames, on_canvas, strict=True)])


def answer(
    host: Host, preprocessor: Preprocessor, requests: Iterable[Request[Tag]], precision: str
) -> Iterator[Answers[Tag]]:
    """Answer every phrase once, in no set order.

    Pictures wait for others with as many tokens, so no padding is computed, and each
    picture's text-independent work is done once.
    """
    device = next(host.parameters()).device
    budget = CPU_TOKENS if device.type == "cpu" else GPU_TOKENS
    waiting: dict[int, list[Request[Tag]]] = defaultdict(list)
    for request in requests:
        rows, columns = request.picture.frame.grid(host.patch)
        tokens = rows * columns
        group = waiting[tokens]
        group.append(request)
        if tokens * sum(len(member.phrases) for member in group) >= budget:
            yield from _answer_group(
                host, preprocessor, waiting.pop(tokens), max(1, budget // tokens), precision
            )
    for tokens, group in waiting.items():
        yield from _answer_group(host, preprocessor, group, max(1, budget // tokens), precision)


@torch.no_grad()
def _answer_group(
    host: Host, preprocessor: Preprocessor, group: list[Request[Tag]], size: int, precision: str
) -> Iterator[Answers[Tag]]:
    device = next(host.parameters()).device
    pictures = [request.picture.to(device) for request in group]
    with autocast(precision, device):
        encoded = host.encode_pictures(pictures)
    rows = [
        (n, phrase) for n, request in enumerate(group) for phrase in range(len(request.phrases))
    ]
    for start in range(0, len(rows), size):
        chunk = rows[start : start + size]
        first, last = chunk[0][0], chunk[-1][0] + 1
        phrases = [group[n].phrases[phrase] for n, phrase in chunk]
        batch = preprocessor.batch(pictures[first:last], [n - first for n, _ in chunk], phrases)
        with autocast(precision, device):
            output = host.ground(batch.to(device), encoded[first:last])
        yield Answers([(group[n], phrase) for n, phrase in chunk], output)
