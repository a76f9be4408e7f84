"""Stage `train`: shards in; results/model and the curves out."""

import os
from contextlib import ExitStack

import torch
from accelerate.utils import broadcast_object_list
from filelock import FileLock

from pipeline.shards.manifest import TRAIN
from stages.common.errors import run_stage
from stages.common.inputs import link_inputs
from stages.common.paths import DERIVED
from stages.runtime.devices import describe_device
from stages.runtime.memory import TRAINING_ADVICE
from stages.runtime.processes import accelerated
from stages.settings.full import load_settings
from stages.training.assembly import run_training
from stages.training.checkpoints.continuing import choose_checkpoint
from stages.training.checkpoints.identity import run_identity
from stages.training.checkpoints.locks import hold
from stages.training.checkpoints.runs import run_folder
from stages.training.preflight.held_out_only import export_starting_model


def main() -> None:
    settings = load_settings()
    mix = settings.mix()
    with ExitStack() as stack:
        set_up = accelerated(settings.train.precision, TRAINING_ADVICE)
        accelerator, precision = stack.enter_context(set_up)
        is_main, processes = accelerator.is_main_process, accelerator.num_processes
        if TRAIN not in mix.splits:
            if is_main:
                export_starting_model(settings)
            return
        identity = run_identity(settings, mix.sha256, processes, precision) if is_main else {}
        (folder,) = broadcast_object_list([run_folder(identity)])
        hold(FileLock(DERIVED / "train.lock"), "this workspace", accelerator, stack)
        hold(folder.lock(), str(folder.name), accelerator, stack)
        checkpoint = None
        if is_main:
            if "DVC_STAGE" not in os.environ:  # a later `dvc commit train` hashes these links
                link_inputs(settings.model_files(), "model-probe")
            folder.begin(identity)
            checkpoint = choose_checkpoint(folder, identity, settings.train.resume_from)
            print(
                f"Training on {processes} process(es), "
                f"{describe_device(accelerator.device)}, {precision}, "
                f"{torch.get_num_threads()} thread(s).",
                flush=True,
            )
        (checkpoint,) = broadcast_object_list([checkpoint])
        run_training(settings, mix, accelerator, precision, folder, checkpoint)


if __name__ == "__main__":
    run_stage(main)
