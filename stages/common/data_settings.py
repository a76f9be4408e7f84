"""The `data` and `shards` settings, apart so that a model's settings never rebuild shards."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from pipeline.common.schema import Section, Seed
from stages.common.params import PARAMS, read_yaml, validate
from stages.common.shard_settings import Shards

Dataset = Literal["refcoco", "refcoco+", "refcocog", "refcocog-google"]
Location = Annotated[Path, Field(strict=False)]
UNSET_PROBABILITY = 0.5


class Data(Section):
    source: Literal["demo", "refer", "hub", "custom"]
    datasets: list[Dataset]
    annotations: Location
    images: Location
    seed: Seed

    @field_validator("datasets")
    @classmethod
    def _each_once(cls, datasets: list[Dataset]) -> list[Dataset]:
        if len(set(datasets)) < len(datasets):
            raise ValueError("a dataset is named twice")
        return datasets

    @model_validator(mode="after")
    def _has_datasets(self) -> Self:
        if self.source in ("refer", "hub") and not self.datasets:
            raise ValueError(f"data.datasets is empty, and source {self.source} needs one")
        return self


class DataSettings(Section):
    data: Data
    shards: Shards

    @property
    def crop_probability(self) -> float:
        return self._or_default(self.shards.crop)

    @property
    def flip_probability(self) -> float:
        return self._or_default(self.shards.flip)

    def _or_default(self, probability: float | None) -> float:
        if probability is not None:
            return probability
        # The sentence rules know only English and everyday photos.
        return 0.0 if self.data.source == "custom" else UNSET_PROBABILITY


def load_data_settings(path: Path = PARAMS) -> DataSettings:
    values = read_yaml(path)
    return validate(DataSettings, {key: values[key] for key in values.keys() & {"data", "shards"}})
