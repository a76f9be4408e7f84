"""Runs a host over a stream of pictures, each with its phrases."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import torch

from ..errors import is_out_of_memory
from ..host import Encoded, Host, HostOutput
from ..inputs import Picture
from ..ops.precision import autocast, without_cudnn_attention
from ..preprocessing import Preprocessor
from .evidence import read_findings
from .findings import Finding

Tag = TypeVar("Tag")
Encode = Callable[[Sequence[Picture]], list[Encoded]]
# Visual tokens in one pass. A CPU is fastest while they fit its caches, a GPU when it is full.
# Any other device, such as Apple's, may share a laptop's memory and swap before it fails.
TOKENS_AT_ONCE, OTHER_DEVICES_TOKENS = {"cpu": 4096, "cuda": 131_072}, 8192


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

    def findings(self, sizes: Sequence[Sequence[int]], reading: int | None = None) -> list[Finding]:
        """In the pixels of pictures with these widths and heights, one for each row."""
        frames = [each.picture.frame for each, _ in self.rows]
        return read_findings(self.output, frames, sizes, reading)


def answer(
    host: Host,
    preprocessor: Preprocessor,
    requests: Iterable[Request[Tag]],
    precision: str,
    encode: Encode | None = None,
) -> Iterator[Answers[Tag]]:
    """Answer every phrase once, in no set order.

    Pictures wait for others with as many tokens, so no padding is computed, and each
    picture's text-independent work is done once, by `encode` if that is given.
    """
    device = next(host.parameters()).device
    budget = TOKENS_AT_ONCE.get(device.type, OTHER_DEVICES_TOKENS)
    answer_rows = partial(_answer_rows, host, preprocessor, precision, encode)
    waiting: dict[int, list[Request[Tag]]] = defaultdict(list)
    for request in requests:
        rows, columns = request.picture.frame.grid(host.patch)
        tokens = rows * columns
        group = waiting[tokens]
        group.append(request)
        if tokens * sum(len(member.phrases) for member in group) >= budget:
            yield from _answer_group(answer_rows, waiting.pop(tokens), max(1, budget // tokens))
    for tokens, group in waiting.items():
        yield from _answer_group(answer_rows, group, max(1, budget // tokens))


def _answer_group(
    answer_rows: Callable[..., Iterator[Answers[Tag]]], group: list[Request[Tag]], size: int
) -> Iterator[Answers[Tag]]:
    """Answer `size` phrases at a time, or fewer where the GPU cannot hold that many."""
    rows = [(request, phrase) for request in group for phrase in range(len(request.phrases))]
    at_once = len(rows)
    while rows:
        try:
            for answers in answer_rows(rows[:at_once], size):
                del rows[: len(answers.rows)]
                yield answers
        except RuntimeError as error:
            if at_once == 1 or not is_out_of_memory(error):
                raise
            at_once = max(1, min(at_once, size) // 2)


@torch.no_grad()
def _answer_rows(
    host: Host,
    preprocessor: Preprocessor,
    precision: str,
    encode: Encode | None,
    rows: list[tuple[Request[Tag], int]],
    size: int,
) -> Iterator[Answers[Tag]]:
    device = next(host.parameters()).device
    pictures: list[Picture] = []
    owners: list[int] = []
    for request, phrase in rows:
        if phrase == 0 or not pictures:
            pictures.append(request.picture if encode else request.picture.to(device))
        owners.append(len(pictures) - 1)
    with autocast(precision, device), without_cudnn_attention():
        encoded = (encode or host.encode_pictures)(pictures)
    for start in range(0, len(rows), size):
        chunk, its_owners = rows[start : start + size], owners[start : start + size]
        first, last = its_owners[0], its_owners[-1] + 1
        phrases = [request.phrases[phrase] for request, phrase in chunk]
        batch = preprocessor.batch(pictures[first:last], [n - first for n in its_owners], phrases)
        with autocast(precision, device), without_cudnn_attention():
            output = host.ground(batch.to(device), encoded[first:last])
        yield Answers(chunk, output)
