"""The `data` and `shards` settings, apart so that a model's settings never rebuild shards."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from stages.settings.reading import PARAMS, Fraction, Section, Seed, read_yaml, validate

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


class Shards(Section):
    views: Annotated[int, Field(ge=0)]
    seed: Seed
    crop: Fraction | None
    flip: Fraction | None
    jitter: Fraction
    blur: Fraction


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
