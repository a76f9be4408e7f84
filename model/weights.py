"""Reads another project's checkpoint, and loads it strictly."""

import pickle
import re
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from .errors import ModelError, first_line

MATCHES_NOTHING = r"(?!)"


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        # DETR's checkpoints hold their command line, which is plain data.
        with torch.serialization.safe_globals([Namespace]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError, SafetensorError) as error:
        reason = first_line(error)[:80]
        raise ModelError(f"{path} cannot be read as plain weights: {reason}") from None
    weights = content.get("model", content) if isinstance(content, dict) else None
    if not weights or not all(isinstance(value, Tensor) for value in weights.values()):
        raise ModelError(f"{path} holds no table of weights, at its top or under 'model'")
    return weights


def load_strictly(
    module: nn.Module, weights: dict[str, Tensor], unused: str, optional: str = MATCHES_NOTHING
) -> None:
    """`unused` matches the keys that may be left over, and `optional` those that may be absent."""
    own, source = module.state_dict(), "model.vision_weights: the checkpoint"
    refuse_keys(f"{source} lacks", own.keys() - weights.keys(), optional)
    refuse_keys(f"{source} has unused", weights.keys() - own.keys(), unused)
    shared = own.keys() & weights.keys()
    refuse_keys(f"{source} has misshapen", (k for k in shared if own[k].shape != weights[k].shape))
    module.load_state_dict({key: weights[key] for key in shared}, strict=False)


def refuse_keys(fault: str, keys: Iterable[str], expected: str = MATCHES_NOTHING) -> None:
    """Raise if there are any `keys` that the pattern `expected` does not match."""
    if found := sorted(key for key in keys if not re.search(expected, key)):
        raise ModelError(f"{fault} weights: {found[0]}, and {len(found) - 1} more")
