"""The whole of params.yaml. The `model` and `loss` sections are declared in `model/`."""

from pathlib import Path
from typing import Any, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    field_serializer,
    field_validator,
    model_validator,
)

from model.components import HOSTS
from model.config import DECODER_HOSTS, ImageSize, ModelConfig
from model.schema import FullLossConfig, FullModelConfig, ModelSettings, keys_read_by
from pipeline.common.schema import Section, Whole, not_a_choice
from pipeline.shards.mix import Mix
from stages.common.data_settings import DataSettings
from stages.common.inputs import user_path
from stages.common.params import PARAMS, flatten, read_yaml, validate
from stages.common.shards import open_mix
from stages.settings.defaults import UNTRAINED
from stages.settings.train import Precision, Run, Train
from stages.settings.unread import explain_unread, unread_settings

WEIGHT_KEYS = ("train.init_from", "model.vision_weights")
ENCODER_KEYS = ("model.vision_encoder", "model.text_encoder")


class Evaluate(Section):
    precision: Precision
    image_size: ImageSize | None
    r: Whole | None


class Settings(DataSettings):
    presets: list[str] = Field(
        default=[], description="what `tobvg preset` applied; studies start from these"
    )
    model: FullModelConfig
    loss: FullLossConfig
    train: Train
    evaluate: Evaluate
    run: Run

    def model_files(self) -> dict[str, Path | None]:
        """The user's file or folder behind each key that can name one."""
        model, init_from = self.model, self.train.init_from
        return {
            "train.init_from": None if init_from.name == UNTRAINED.name else init_from,
            "model.vision_weights": Path(model.vision_weights) if model.vision_weights else None,
            "model.vision_encoder": _local_encoder(model.vision_encoder),
            "model.text_encoder": _local_encoder(model.text_encoder),
        }

    def mix(self) -> Mix:
        return open_mix(self.data, self.run.cache_gb)

    def architecture(self) -> ModelSettings:
        """The `model` section, with paths that hold inside an experiment's folder too."""
        located = {
            key.removeprefix("model."): str(user_path(path))
            for key, path in self.model_files().items()
            if path and key.startswith("model.")
        }
        return self.model.replace(**located)

    @field_validator("model")
    @classmethod
    def _read_untrained(cls, model: ModelConfig) -> ModelConfig:
        is_none = Path(model.vision_weights or "").name == UNTRAINED.name
        return model.replace(vision_weights=None) if is_none else model

    @field_serializer("model", mode="wrap")
    def _write_untrained(self, model: ModelConfig, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(model.replace(vision_weights=model.vision_weights or UNTRAINED.as_posix()))

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.model.host not in HOSTS.names():
            raise ValueError(f"model.host: {not_a_choice(self.model.host, HOSTS.names())}")
        values = flatten(self.model_dump(mode="json", include={"model", "loss", "train"}))
        if unread := unread_settings(values):
            raise ValueError("\n  ".join(explain_unread(key, values) for key in unread))
        model = self.model
        if "heads" in keys_read_by(model.network) and model.width % model.heads:
            raise ValueError(f"model.heads ({model.heads}) must divide model.width ({model.width})")
        if model.padding == "area" and model.network not in DECODER_HOSTS.values():
            raise ValueError("model.padding: area needs host tob")
        max_side = None if self.data.brings_shards else self.shards.max_side
        if max_side and self.model.image_size > max_side:
            # It would train on enlarged pictures, and predict on sharp ones.
            raise ValueError(
                f"model.image_size ({self.model.image_size}) is over shards.max_side "
                f"({self.shards.max_side}); raise that, or set it to null"
            )
        tob = self.model.tob
        if tob.enabled and tob.gate == "supervised" and not self.loss.relevance:
            raise ValueError(
                "model.tob.gate: supervised learns from loss.relevance, which is 0; "
                "raise that, or choose another gate"
            )
        if self.loss.attbalance.enabled and self.loss.attbalance.layers > self.model.stages:
            raise ValueError(
                f"loss.attbalance.layers ({self.loss.attbalance.layers}) "
                f"is more than model.stages ({self.model.stages})"
            )
        return self


def _local_encoder(name: str) -> Path | None:
    return Path(name) if name and user_path(name).exists() else None


def load_settings(path: Path = PARAMS) -> Settings:
    return validate(Settings, read_yaml(path))
