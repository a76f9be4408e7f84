"""The saved model's folder.

Encoders are saved by transformers, in folders of their own: it renames weights between
versions and keeps its own files loadable. Everything else is in model.safetensors.
"""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from .components import FullModelConfig
from .config import ModelConfig
from .encoders import Encoders, quiet_transformers
from .errors import ModelError, first_line
from .host import Host, build_host

FORMAT = 1
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
TRAINING = "training.json"
# Under another value of these, the weights would mean something else even if their shapes fit.
FIXED_KEYS = (
    *("host", "vision_encoder", "vision_weights", "text_encoder"),
    *("decoder", "heads", "box_prior"),
)


def save_model(
    folder: Path, host: Host, tokenizer: PreTrainedTokenizerBase, training: dict[str, Any]
) -> None:
    """`training` is the record of how, and on which pictures, the model was trained."""
    folder.mkdir(parents=True, exist_ok=True)
    # The config marks a whole model, so it goes first and comes last.
    (folder / CONFIG).unlink(missing_ok=True)
    try:
        with quiet_transformers():
            for role, encoder in host.encoders().items():
                encoder.save_pretrained(folder / role)
            tokenizer.save_pretrained(folder)
        save_file(_own_weights(host), folder / WEIGHTS)
    except Exception as error:  # the Rust writers raise no OSError for a full disk
        raise ModelError(f"cannot write the model to {folder}: {error}") from error
    (folder / TRAINING).write_text(json.dumps(training) + "\n", encoding="utf-8")
    config = {"format": FORMAT, "model": host.config.model_dump()}
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")


def locate(name: str | Path) -> Path:
    """A saved model's folder, given that or its name on the Hugging Face hub."""
    path = Path(name).expanduser()
    # "results/model" has the shape of a hub name, but must never fetch a stranger's model.
    looks_local = path.parent.is_dir() or len(path.parts) != 2 or path.parts[0] == "results"
    if path.is_dir():
        return path
    if isinstance(name, Path) or looks_local or name.startswith((".", "~")):
        raise ModelError(f"there is no saved model at {name}")
    try:
        return Path(snapshot_download(name))
    except Exception as error:  # the hub client raises many kinds
        reason = first_line(error)
        raise ModelError(f"{name} is no folder, and the hub did not supply it: {reason}") from None


def read_config(folder: Path) -> ModelConfig:
    path = folder / CONFIG
    if not path.is_file():
        raise ModelError(f"{folder} is not a saved model: it has no {CONFIG}")
    try:
        saved: dict[str, Any] = json.loads(path.read_bytes())
        version = saved["format"]
        config = FullModelConfig.model_validate(saved["model"]) if version == FORMAT else None
    except (ValueError, KeyError, TypeError):
        raise ModelError(f"{path} is damaged, or is not a tobvg model's config") from None
    if config is None:
        raise ModelError(f"{folder} has format {version}; upgrade tobvg, which reads {FORMAT}")
    return config


def read_training(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / TRAINING).read_bytes())
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {folder / TRAINING}: {error}") from None


def load_model(
    folder: Path, config: ModelConfig | None = None
) -> tuple[Host, PreTrainedTokenizerBase]:
    """Load a saved model, optionally under another `config` that has the same weights."""
    saved = read_config(folder)
    config = config or saved
    for key in FIXED_KEYS:
        if getattr(config, key) != getattr(saved, key):
            raise ModelError(
                f"{folder} has model.{key}: {getattr(saved, key)}, "
                f"but the settings say {getattr(config, key)}"
            )
    encoders = Encoders(config, saved=folder)
    host = build_host(config, encoders)
    try:
        weights = load_file(folder / WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"cannot read {folder / WEIGHTS}: {error}") from None
    shapes = [
        {(key, *t.shape) for key, t in each.items()} for each in (weights, _own_weights(host))
    ]
    if unfit := sorted(shapes[0] ^ shapes[1]):
        raise ModelError(
            f"the weights in {folder} do not fit the model settings, at {unfit[0][0]}; "
            f"compare them with {folder / CONFIG}"
        )
    host.load_state_dict(weights, strict=False)
    return host, encoders.tokenizer


def _own_weights(host: Host) -> dict[str, Tensor]:
    roles = host.encoders().keys()
    return {key: value for key, value in host.state_dict().items() if not roles & key.split(".")}
