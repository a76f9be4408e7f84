"""The user's Accelerate configuration, read by `accelerate launch`'s own code."""

import logging
import os

import torch
from accelerate.utils import prepare_simple_launcher_cmd_env

from stages.common.errors import UsageError
from stages.runtime.devices import cpu_requested

SHARDED = ("fsdp", "deepspeed", "megatron_lm")


class Launch:
    """How `python -m MODULE ARGUMENTS` would be launched on this machine.

    CUDA_VISIBLE_DEVICES wins over the configuration, so that jobs can share out the GPUs.
    """

    def __init__(self, *command: str) -> None:
        handlers = logging.root.handlers[:]
        from accelerate.commands import launch

        logging.root.handlers[:] = handlers  # that import adds one, for every library's log
        launch.logger.setLevel(logging.ERROR)  # it lists each default that it falls back on
        flags = ["--gpu_ids=all"] if "CUDA_VISIBLE_DEVICES" in os.environ else []
        parsed = launch.launch_command_parser().parse_args([*flags, "--quiet", "-m", *command])
        try:
            self.options = options = launch._validate_launch_command(parsed)[0]
        except ValueError as error:
            raise UsageError(f"{launch.default_config_file}: {error}") from None
        for kind in SHARDED:
            if getattr(options, f"use_{kind}"):
                raise sharded_error(kind)
        options.use_cpu = options.use_cpu or cpu_requested()
        if options.multi_gpu and options.num_machines == 1:
            gpus = 0 if options.use_cpu else torch.get_device_module().device_count()
            options.num_processes = max(1, min(options.num_processes, gpus))
            options.multi_gpu = options.num_processes > 1
            # Any free port, since two jobs that start together both find the default one free.
            options.main_process_port = options.main_process_port or 0

    @property
    def is_one_process(self) -> bool:
        return not (self.options.multi_gpu or self.options.tpu or self.options.mpirun_hostfile)

    @property
    def processes(self) -> int:
        return 1 if self.is_one_process else self.options.num_processes

    def environment(self) -> dict[str, str]:
        """What a lone process must add to its environment, before it first uses the GPU."""
        wanted = prepare_simple_launcher_cmd_env(self.options)[1]
        return {name: value for name, value in wanted.items() if os.environ.get(name) != value}

    def start_processes(self) -> None:
        from accelerate.commands.launch import launch_command

        logging.getLogger("torch.distributed.elastic").setLevel(logging.ERROR)
        launch_command(self.options)


def sharded_error(kind: str) -> UsageError:
    return UsageError(
        f"Accelerate is configured for {kind.upper()}; "
        "tobvg keeps whole weights in each process, so choose plain multi-GPU"
    )
