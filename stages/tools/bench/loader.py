"""The loader that feeds training."""

import random
import time
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from pipeline.shards.manifest import TRAIN, count_views, read_manifest
from pipeline.shards.mix import Mix
from stages.tools.bench.meters import Work, ratios, spread
from stages.tools.bench.plain import augment_with_pillow
from stages.tools.bench.workload import Subject
from stages.training.data.batches import EpochReader
from stages.training.data.plan import plan_epoch

LOADED_STEPS = 8


def loader(subject: Subject, shards: Path, rounds: int) -> dict[str, Any]:
    """In CPU time on one core: stored views, against decoding and augmenting each expression."""
    manifest, settings, prepare = (
        read_manifest(shards),
        subject.settings(),
        subject.grounder().preprocessor,
    )
    catalog = Mix(shards).catalog(TRAIN, count_views(manifest, TRAIN) - 1)
    plan = plan_epoch(catalog, settings, 0, prepare.patch)
    reader = EpochReader(catalog, plan, settings, manifest["recipe"], prepare, 0, 0, 0, 1)
    count = min(len(plan.rows), LOADED_STEPS * plan.batch_size)
    originals = Mix(shards).catalog(TRAIN)

    def with_pillow() -> None:
        rng = random.Random(0)
        for row in originals.expressions[plan.rows[:count]]:
            jpeg, sample = originals.load(row["sample"])
            phrase = sample["refs"][row["ref"]]["sentences"][row["sentence"]]["text"]
            augment_with_pillow(jpeg, phrase, settings.model.image_size, rng)

    def stored() -> None:
        for _ in islice(reader(0, 1), LOADED_STEPS):
            pass

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        stored()
        sides: dict[str, Work] = {"ours": stored, "Pillow": with_pillow}
        taken = [{name: _cpu_seconds(work) for name, work in sides.items()} for _ in range(rounds)]
    finally:
        torch.set_num_threads(threads)
    seconds = {name: [each[name] for each in taken] for name in sides}
    return {
        **{f"{n}, expressions/s": spread([count / each for each in seconds[n]]) for n in sides},
        "ours, x Pillow": ratios(seconds["Pillow"], seconds["ours"]),
    }


def _cpu_seconds(work: Work) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began
