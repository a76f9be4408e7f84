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
class ModelConfig:
    host: str
    image_size: int
    vision_encoder: str
    text_encoder: str
    max_text_tokens: int
    padding: str
    frozen_vision_layers: int
    frozen_text: bool
    fusion_layers: int
    width: int
    heads: int
    feedforward: int
    stages: int
    dropout: float
    box_prior: str
    tob: TobConfig

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "ModelConfig":
        return cls(**{**values, "tob": TobConfig(**values["tob"])})
