"""Runs the chosen parts of the benchmark."""

import gc
import platform
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from stages.runtime.processes import accelerated
from stages.tools.bench import inference, loader, training
from stages.tools.bench.workload import Subject, read_photos
from stages.training.checkpoints.identity import library_versions

CPU_SIZE, GPU_SIZE = 4, 32


def run_parts(options: Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each part's name and figures, as it ends. The first part is the conditions."""
    with accelerated(options.precision) as (accelerator, precision), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*truncated to")
        device, rounds = accelerator.device, options.rounds
        on_gpu = device.type == "cuda"
        size = options.batch or (GPU_SIZE if on_gpu else CPU_SIZE)
        photos, origin = read_photos(options.shards, options.pictures or (192 if on_gpu else 6))
        subject = Subject.of(options.preset, device, precision, options.random_weights)

        def other(preset: str) -> Subject:
            return Subject.of([preset], device, precision, options.random_weights)

        baseline = partial(other, options.baseline)

        parts: dict[str, Callable[[], dict[str, Any]]] = {
            "evaluation": lambda: inference.evaluation(subject, baseline(), photos, size, rounds),
            "trades": lambda: inference.trades(subject, baseline(), photos, size, rounds),
            "latency": lambda: inference.latency(subject, baseline(), photos[0], rounds),
            "training": lambda: training.steps(
                subject, baseline(), accelerator, photos, size, rounds, options.compile
            ),
            "overhead": lambda: training.overhead(
                other("tob-narrow"), accelerator, photos, rounds, options.compile
            ),
            "loader": lambda: loader.loader(subject, options.shards, rounds),
            "table5": lambda: inference.table5(subject, photos[0], rounds),
            "cost": lambda: training.cost(subject, accelerator, photos, size),
        }
        conditions = {
            "preset": " ".join(options.preset),
            "random weights": ", ".join(subject.random_encoders) or "none",
            "device": torch.cuda.get_device_name(device) if on_gpu else platform.machine(),
            "threads": torch.get_num_threads(),
            "precision": precision,
            "data": origin,
            "pictures": len(photos),
            "expressions": sum(len(photo.phrases) for photo in photos),
            "batch": size,
            "train.compile": options.compile,
            "rounds": rounds,
        }
        yield "conditions", conditions | library_versions()
        for name in options.only:
            yield name, parts[name]()
            accelerator.free_memory()
            gc.collect()
