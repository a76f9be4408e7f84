"""Says which device a run will use and what it will fetch and store, and checks the disk."""

import shutil
from contextlib import suppress
from pathlib import Path

import torch
from accelerate.utils import patch_environment
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError

from model.encoders import is_pretrained
from model.errors import ModelError
from model.host import Host
from model.inputs import Frame, Picture
from pipeline.common.disk import Need, check_free_space, format_size, size_on_disk
from stages.common.data_space import DataSpace
from stages.common.errors import UsageError
from stages.common.paths import CHECKPOINTS, FEATURES, MODEL, real_workspace
from stages.runtime.configuration import Launch
from stages.runtime.devices import check_gpu_is_usable, cpu_requested, describe_device
from stages.runtime.frozen_cache import why_not_cached
from stages.runtime.processes import precision_in_force
from stages.settings.full import Settings

SCHEDULERS = ("sbatch", "qsub", "bsub")  # with one of these, the job may run elsewhere
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def forecast_device(settings: Settings, has_started: bool) -> None:
    """A login node has no GPU; the train stage checks again on the machine where it runs."""
    launch = Launch("stages.train")
    with patch_environment(**launch.environment()):
        check_gpu_is_usable()
        gpu = torch.accelerator.current_accelerator(check_available=True)
        device = torch.device("cpu") if cpu_requested() or gpu is None else gpu
        times = f"{launch.processes} x " if launch.processes > 1 else ""
        print(f"On this machine, training will use {times}{describe_device(device)}.")
        if device.type == "cpu" and not cpu_requested() and any(map(shutil.which, SCHEDULERS)):
            return
        for key in ("evaluate",) if has_started else ("train", "evaluate"):
            try:
                precision_in_force(getattr(settings, key).precision, device)
            except ModelError as error:
                raise UsageError(f"{key}.precision: {error}") from None


def forecast_encoders(settings: Settings) -> None:
    files = settings.model_files()
    if files["train.init_from"]:  # a saved model holds its encoders
        return
    roles = ("vision_encoder", "text_encoder")
    named = (getattr(settings.model, role) for role in roles if not files[f"model.{role}"])
    sizes = {name: _bytes_to_fetch(name) for name in dict.fromkeys(named) if is_pretrained(name)}
    if wanted := {name: size for name, size in sizes.items() if size != 0}:
        listed = (
            f"{name} ({format_size(n) if n else 'size unknown'})" for name, n in wanted.items()
        )
        print(f"Fetching {' and '.join(listed)} into the Hugging Face cache.", flush=True)
        needed = sum(size or 0 for size in wanted.values())
        check_free_space([Need("encoders", Path(constants.HF_HUB_CACHE), needed)], "or set HF_HOME")


def forecast_storage(
    settings: Settings, host: Host, data: DataSpace | None, has_started: bool
) -> None:
    model = sum(tensor.nbytes for tensor in host.state_dict().values())
    trained = sum(weight.nbytes for weight in host.parameters() if weight.requires_grad)
    train, balance = settings.train, settings.loss.attbalance
    # Adam's two or three moments, and the momentum model.
    copies = 2 + train.amsgrad + (balance.enabled and balance.mrc)
    best = model if train.keep == "best" else 0
    checkpoint = model + best + copies * trained
    peak = 2 * checkpoint - best  # the next is written beside it, and links to the same best/
    print(
        f"Training will store {format_size(checkpoint)} in {CHECKPOINTS}/ ({format_size(peak)} "
        f"while it saves), and {format_size(model)} in {MODEL.as_posix()}/."
    )
    cached = _bytes_to_cache(settings, host, data) if data else 0
    if cached:
        print(f"It will cache up to {format_size(cached)} of frozen features in {FEATURES}/.")
    if not has_started:
        needs = [data.download, *data.missing] if data else []
        if cached:
            folder = real_workspace() / FEATURES
            needs.append(Need("frozen features", folder, max(0, cached - size_on_disk(folder))))
        own = Need("checkpoints and the model", real_workspace() / CHECKPOINTS, peak + model)
        check_free_space([*needs, own], "as `tobvg clean` does")


@torch.no_grad()
def _bytes_to_cache(settings: Settings, host: Host, data: DataSpace) -> int:
    if not settings.train.cache_frozen or why_not_cached(host, settings):
        return 0
    side = host.config.image_size
    blank = Picture(
        torch.zeros(3, side, side, dtype=torch.uint8), Frame(side, side, 0, 0, side, side)
    )
    (encoded,) = host.eval().encode_pictures([blank])
    entry = sum(each.numel() * min(2, each.element_size()) for each in encoded.values())  # in fp16
    views, footprint = min(settings.shards.views + 1, settings.train.epochs), data.footprint
    return entry * (views * footprint.training_pictures + footprint.held_out_pictures)


def _bytes_to_fetch(name: str) -> int | None:
    """0 if the weights are cached, and None if the hub does not say."""
    try:
        if any(isinstance(try_to_load_from_cache(name, file), str) for file in WEIGHT_FILES):
            return 0
        for file in WEIGHT_FILES:
            with suppress(EntryNotFoundError):
                return get_hf_file_metadata(hf_hub_url(name, file), timeout=10).size
    except Exception:  # offline, or a bad name: loading the encoder will say which
        return None
    return None
