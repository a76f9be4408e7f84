"""Loads a saved model under new settings, for training to start or continue from."""

from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase

from .config import ARCHITECTURE, ModelConfig
from .encoders import Encoders, is_pretrained
from .errors import ModelError
from .host import Host, build_host
from .storage import load_model, read_config, without_paths

ROLES = ("vision_encoder", "text_encoder")


def warm_start(folder: Path, config: ModelConfig) -> tuple[Host, PreTrainedTokenizerBase]:
    """The settings must give the saved architecture, but may name its encoders another way."""
    saved = read_config(folder)

    def mismatch(key: str) -> ModelError:
        theirs, ours = getattr(saved, key), getattr(config, key)
        return ModelError(f"{folder} has model.{key}: {theirs}, but the settings say {ours}")

    for key, field in type(config).model_fields.items():
        if ARCHITECTURE in field.metadata and getattr(config, key) != getattr(saved, key):
            raise mismatch(key)
    names = {role: (getattr(saved, role), getattr(config, role)) for role in ROLES}
    renamed = [role for role in ROLES if len(set(map(without_paths, names[role]))) > 1]
    for role in renamed:
        if not all(map(is_pretrained, names[role])):
            raise mismatch(role)
    # The weights are the saved model's, so it keeps the names of where they came from.
    origins = {key: getattr(saved, key) for key in (*ROLES, "vision_weights")}
    try:
        host, tokenizer = load_model(folder, config.replace(**origins))
    except ModelError:
        if renamed:
            raise mismatch(renamed[0]) from None
        raise
    if renamed:
        named = config.replace(vision_weights=None)
        wanted = build_host(named, Encoders(named))
        for role in renamed:
            if _architecture(host, role) != _architecture(wanted, role):
                raise mismatch(role)
    return host, tokenizer


def _architecture(host: Host, role: str) -> Any:
    if (encoder := host.encoders().get(role)) is None:
        return None
    shapes = {name: weight.shape for name, weight in encoder.named_parameters()}
    return type(encoder), getattr(encoder.config, "num_attention_heads", None), shapes
