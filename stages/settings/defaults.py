"""The values that a key has until a user or a preset changes it."""

from functools import cache
from pathlib import Path
from typing import Any

from model.schema import FullLossConfig, FullModelConfig
from pipeline.common.schema import fields_of
from stages.common.params import flatten
from stages.settings.train import Train

UNTRAINED = Path("stages/untrained.yaml")  # params.yaml names this file for "none"


def model_defaults() -> dict[str, Any]:
    """Every dotted `model` and `loss` key with its default, a user's own included."""
    model, loss = (part().model_dump(mode="json") for part in (FullModelConfig, FullLossConfig))
    return flatten({"model": model, "loss": loss}) | {"model.vision_weights": UNTRAINED.as_posix()}


@cache
def training_defaults() -> dict[str, Any]:
    """Those, and the `train` keys that have one."""
    fields = fields_of(Train, "train.")
    return model_defaults() | {key: f.default for key, f in fields.items() if not f.is_required()}
