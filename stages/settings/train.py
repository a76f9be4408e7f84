"""The `train` and `run` settings."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from pipeline.common.schema import Count, Fraction, Section, Seed, Weight, Whole
from pipeline.shards.cache import DEFAULT_GB
from pipeline.shards.filters import Filter
from stages.common.data_settings import Location

# Marks a key that changes how long a run is or how it fits the machine, and not what it trains.
SAME_RECIPE = "same recipe"
ANY_KIND = {"generated": None}
Share = Annotated[float, Field(gt=0, le=1)]
Precision = Literal["auto", "fp32", "bf16", "fp16"]


class Train(Section):
    seed: Seed
    epochs: Annotated[Count, SAME_RECIPE]
    batch_size: Count
    accumulation: Annotated[Count, SAME_RECIPE]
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
    filter: Filter = Filter()
    small_boxes: Fraction = 0.0
    shuffle_window: Count | None = None
    absences: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    init_from: Location
    resume_from: Location | None
    validate_every: Annotated[Count, SAME_RECIPE]
    keep: Literal["best", "last"]
    select_on: str | None
    precision: Annotated[Precision, SAME_RECIPE]
    gradient_checkpointing: Annotated[bool, SAME_RECIPE]
    cache_frozen: Annotated[bool, SAME_RECIPE]
    compile: Annotated[bool, SAME_RECIPE] = False
    max_steps: Annotated[Count | None, SAME_RECIPE] = None

    @property
    def hides_labels(self) -> bool:
        """If so, a step learns from its own expressions, and not from all of a picture's."""
        return self.label_fraction < 1 or self.filter.model_copy(update=ANY_KIND).acts

    @field_validator("init_from")
    @classmethod
    def _outside_results(cls, folder: Path) -> Path:
        if folder.resolve().is_relative_to(Path("results").resolve()):
            raise ValueError("a rerun deletes results/; copy the model out with `tobvg keep DIR`")
        return folder


class Run(Section):
    workers: Whole | None
    cluster: str | None = None
    checkpoint_minutes: Weight
    cache_gb: Annotated[float, Field(gt=0)] = DEFAULT_GB
    trackers: list[Literal["tensorboard", "wandb", "mlflow"]] = Field(default=[])
