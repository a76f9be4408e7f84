"""Tries a run's worst batch before its first step, and makes it fit the GPU."""

import gc
import math
from collections.abc import Iterator

import numpy as np
import torch

from model.errors import is_out_of_memory
from model.preprocessing import Preprocessor
from stages.training.data.batches import Pass
from stages.training.stepper import Stepper

# The share of the GPU that the trial leaves free, since varying shapes fragment its memory.
HEADROOM = 0.1
# CUDA graphs hold on to a step's memory, and the few steps that run uncompiled need as much again.
GRAPHS_HEADROOM = (1 + HEADROOM) / 2


def fit_to_device(stepper: Stepper, preprocessor: Preprocessor, expressions: int) -> str | None:
    """Set the stepper to the fastest way that fits, and name it if the settings' own did not.

    All processes take the most frugal of their choices.
    """
    accelerator, train = stepper.accelerator, stepper.settings.train
    if accelerator.device.type != "cuda":  # elsewhere memory swaps, and a trial proves nothing
        return None
    passes = train.accumulation * accelerator.num_processes
    rows = math.ceil(min(train.batch_size, expressions) / passes)
    rows *= 2 if stepper.host.learns_matches else 1  # each expression may bring an absence
    # A second pass runs beside the first one's gradients, and any later one needs no more.
    worst = [worst_pass(preprocessor, rows)] * min(train.accumulation, 2)
    ways = list(_ways(train.gradient_checkpointing, rows))
    # If nothing fits with headroom the last way may still run, and else says what to set.
    chosen = next((n for n, way in enumerate(ways) if _fits(stepper, worst, *way)), len(ways) - 1)
    choices = accelerator.gather(torch.tensor([chosen], device=accelerator.device))
    chosen = max(choices.tolist())
    # A CUDA graph's next replay overwrites its gradients, so they cannot be added up.
    checkpointing, chunks = ways[chosen]
    graphs = train.compile and chunks == train.accumulation == 1
    graphs = graphs and _fits(stepper, worst, checkpointing, chunks, GRAPHS_HEADROOM)
    stepper.save_memory(checkpointing, chunks, graphs)
    if not chosen:
        return None
    return "gradient checkpointing" + (
        f" and {stepper.chunks} chunks" if stepper.chunks > 1 else ""
    )


def worst_pass(preprocessor: Preprocessor, rows: int) -> Pass:
    """Each expression has its own square picture, and the longest phrase that the model reads."""
    config = preprocessor.config
    pixels = np.zeros((config.image_size, config.image_size, 3), np.uint8)
    pictures, phrase = [preprocessor.picture(pixels)] * rows, "a " * config.max_text_tokens
    batch = preprocessor.batch(pictures, list(range(rows)), [phrase] * rows)
    boxes = torch.tensor([[0.25, 0.25, 0.75, 0.75]] * rows)
    return Pass(batch, boxes, torch.full((rows,), 0.25), [rows])


def _ways(checkpointing: bool, rows: int) -> Iterator[tuple[bool, int]]:
    """Gradient checkpointing and the number of chunks, from the fastest to the most frugal."""
    if not checkpointing:
        yield False, 1
    for doublings in range(math.ceil(math.log2(rows)) + 1):
        yield True, min(2**doublings, rows)


def _fits(
    stepper: Stepper, passes: list[Pass], checkpointing: bool, chunks: int, free: float = HEADROOM
) -> bool:
    device = stepper.accelerator.device
    headroom = int(free * torch.cuda.get_device_properties(device).total_memory)
    stepper.save_memory(checkpointing, chunks)
    try:
        stepper.rehearse(passes, headroom)
        fits = True
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        fits = False
    gc.collect()  # a failed pass's tensors can be held by reference cycles
    torch.cuda.empty_cache()
    return fits
