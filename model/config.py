"""A model's architecture: the `model` section of params.yaml, as it is saved."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TobConfig:
    enabled: bool
    r: int
    alpha: float
    layers: list[int]
    pooling: str
    gate: str
    width: int


@dataclass(frozen=True)
class RivalConfig:
    method: str
    r: int
    layers: list[int]


@dataclass(frozen=True)
class ModelConfig:
    host: str
    image_size: int
    vision_encoder: str
    vision_weights: str | None
    text_encoder: str
    max_text_tokens: int
    padding: str
    frozen_vision_layers: int
    frozen_text: bool
    fusion_layers: int
    decoder: str
    width: int
    heads: int
    feedforward: int
    stages: int
    dropout: float
    box_prior: str
    encoder_layers: int
    position_grid: int
    distillation: bool
    tob: TobConfig
    rival: RivalConfig

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "ModelConfig":
        sections: dict[str, Any] = {
            "tob": TobConfig(**values["tob"]),
            "rival": RivalConfig(**values["rival"]),
        }
        return cls(**values | sections)
