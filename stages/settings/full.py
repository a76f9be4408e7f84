"""The `model`, `loss`, `train`, `evaluate` and `run` settings, and the whole file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from stages.settings.data import DataSettings, Location
from stages.settings.reading import (
    PARAMS,
    Fraction,
    Section,
    Seed,
    not_a_choice,
    read_yaml,
    validate,
)

CODE_ROOT = Path(__file__).resolve().parents[2]
UNTRAINED = Path("stages/untrained.yaml")
Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(gt=0, le=1)]
Side = Annotated[int, Field(ge=16, le=4096)]
Precision = Literal["auto", "fp32", "bf16", "fp16"]


class Tob(Section):
    enabled: bool
    r: Whole
    alpha: Fraction
    layers: list[Count]
    pooling: Literal["average", "max", "attention"]
    gate: Literal["normalised", "literal", "none"]
    width: Count


class Rival(Section):
    method: Literal["none", "tome", "toe"]
    r: Whole
    layers: list[Count]


class Model(Section):
    host: str
    image_size: Side
    vision_encoder: str
    vision_weights: Location
    text_encoder: str
    max_text_tokens: Annotated[int, Field(ge=3)]
    padding: Literal["drop", "keep", "stretch"]
    frozen_vision_layers: Whole
    frozen_text: bool
    fusion_layers: Count
    decoder: Literal["paper", "voting"]
    width: Annotated[int, Field(ge=4, multiple_of=4)]
    heads: Count
    feedforward: Count
    stages: Count
    dropout: Annotated[float, Field(ge=0, lt=1)]
    box_prior: Literal["none", "attention"]
    encoder_layers: Count
    position_grid: Count
    distillation: bool
    tob: Tob
    rival: Rival

    def architecture(self) -> dict[str, Any]:
        """This section as `model.config.ModelConfig` takes it."""
        weights = None if self.vision_weights.name == UNTRAINED.name else str(self.vision_weights)
        return self.model_dump() | {"vision_weights": weights}

    @field_validator("host")
    @classmethod
    def _known_host(cls, host: str) -> str:
        # By file name, so that checking settings never loads torch.
        hosts = sorted(file.stem for file in (CODE_ROOT / "model" / "hosts").glob("[a-z]*.py"))
        if host not in hosts:
            raise ValueError(not_a_choice(host, hosts))
        return host

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"model.heads ({self.heads}) must divide model.width ({self.width})")
        if self.decoder == "voting" and (self.host != "tob" or self.width % 8):
            raise ValueError("model.decoder: voting needs host tob, and a width that 8 divides")
        return self


class AttBalance(Section):
    enabled: bool
    weight: Weight
    rac: bool
    mrc: bool
    rho: bool
    dat: bool
    layers: Count
    momentum: Fraction
    until: Fraction
    map: Literal["logits", "probabilities"]
    then_last_box_only: bool


class Loss(Section):
    l1: Weight
    giou: Weight
    smooth_l1_beta: Weight
    attbalance: AttBalance


class Train(Section):
    seed: Seed
    epochs: Count
    batch_size: Count
    accumulation: Count
    expressions_per_image: Count
    lr: Annotated[float, Field(gt=0)]
    lr_pretrained: Weight
    weight_decay: Weight
    betas: Annotated[list[Annotated[float, Field(ge=0, lt=1)]], Field(min_length=2, max_length=2)]
    epsilon: Annotated[float, Field(gt=0)]
    amsgrad: bool
    schedule: Literal["step", "repeated", "cosine"]
    warmup: Fraction
    lr_drop: Fraction
    freeze_until: Fraction
    clip: Weight
    views: Literal["stored", "online"]
    min_scale: Share
    label_fraction: Share
    init_from: Location
    resume_from: Location | None
    validate_every: Count
    keep: Literal["best", "last"]
    select_on: str | None
    precision: Precision
    gradient_checkpointing: bool
    cache_frozen: bool

    @field_validator("init_from")
    @classmethod
    def _outside_results(cls, folder: Path) -> Path:
        if folder.resolve().is_relative_to(Path("results").resolve()):
            raise ValueError("a rerun deletes results/; copy the model out with `tobvg keep DIR`")
        return folder


class Evaluate(Section):
    precision: Precision
    image_size: Side | None
    r: Whole | None


class Run(Section):
    workers: Whole | None
    checkpoint_minutes: Weight


class Settings(DataSettings):
    model: Model
    loss: Loss
    train: Train
    evaluate: Evaluate
    run: Run

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.data.source in ("refer", "hub") and not self.data.datasets:
            raise ValueError(f"data.datasets is empty, and source {self.data.source} needs one")
        if self.loss.attbalance.enabled and self.loss.attbalance.layers > self.model.stages:
            raise ValueError(
                f"loss.attbalance.layers ({self.loss.attbalance.layers}) "
                f"is more than model.stages ({self.model.stages})"
            )
        return self


def load_settings(path: Path = PARAMS) -> Settings:
    return validate(Settings, read_yaml(path))
