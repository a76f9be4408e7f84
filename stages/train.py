"""Stage `train`: shards in; results/model and the curves out."""

from contextlib import ExitStack
from typing import Any

import torch
from accelerate.utils import broadcast_object_list

from pipeline.shards.manifest import read_manifest
from stages.common.errors import run
from stages.common.paths import SHARDS
from stages.runtime.processes import accelerated
from stages.settings.full import load_settings
from stages.training.identity import run_identity
from stages.training.runs import choose_checkpoint, claim_run
from stages.training.trainer import Trainer


def main() -> None:
    settings = load_settings()
    manifest = read_manifest(SHARDS)
    with accelerated(settings.train.precision) as (accelerator, precision), ExitStack() as stack:
        start: list[Any] = [None, None]
        if accelerator.is_main_process:
            identity = run_identity(settings, accelerator.num_processes, precision)
            folder = stack.enter_context(claim_run(identity))
            start = [folder, choose_checkpoint(folder, identity, settings.train.resume_from)]
            print(
                f"Training on {accelerator.num_processes} process(es), "
                f"{accelerator.device.type}, {precision}, {torch.get_num_threads()} thread(s).",
                flush=True,
            )
        folder, checkpoint = broadcast_object_list(start)
        Trainer(settings, manifest, accelerator, precision, folder, checkpoint).train()


if __name__ == "__main__":
    run(main)
