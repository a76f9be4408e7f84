"""The `data` settings that every source shares. A source adds its own in a class `Settings`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from .components import Components
from .schema import Section, Seed, not_a_choice

SOURCES = Components(
    f"{__name__.rsplit('.', 2)[0]}.sources", Path(__file__).resolve().parents[1] / "sources"
)

READY_SHARDS = "shards"  # the source that reads no labels
# The `id_space` of pictures that come with no ids, and so get one from their bytes.
CONTENT_IDS = "custom"
# Those in which an id names the same photo everywhere, also in a recompressed copy.
BENCHMARK_IDS = ("coco", "flickr30k", "referit")
# The sources of sentences, by whether their files also list each picture's other objects.
WITH_OBJECTS, WITH_SENTENCES_ALONE = ("refer",), ("demo", "hub", "flickr30k", "transvg")

BoxUnit = Literal["pixels", "percent", "fraction", "per_mille"]
BoxFormat = Literal["xyxy", "xywh", "cxcywh"]
Dataset = Literal["refcoco", "refcoco+", "refcocog", "refcocog-google", "referit", "flickr30k"]
Location = Annotated[Path, Field(strict=False)]


class WeightedShards(Section):
    path: str  # a folder or a URL
    weight: Annotated[float, Field(gt=0)] = 1.0


class DataConfig(Section):
    source: str
    datasets: list[Dataset]
    annotations: Location
    images: Location
    seed: Seed
    # None is pixels on the upright picture, but stops where the labels suggest otherwise.
    box_unit: BoxUnit | None = None
    box_frame: Literal["upright", "stored"] | None = None
    # Of a list of four numbers that does not say. None stops unless only one fits the pictures.
    box_format: BoxFormat | None = None
    # None is whichever every box has, and stops where only some have a sentence.
    phrase_from: Literal["sentence", "category"] | None = None
    # Whether every object of the labels' classes has a box. None decides from the labels.
    exhaustive: bool | None = None
    # Whether to write expressions from the boxes. None does so for class names.
    generated: bool | None = None
    # For the source `shards`. None of them means the workspace's own.
    shards: list[WeightedShards] = Field(default=[])

    @property
    def brings_shards(self) -> bool:
        """If so, the data stages have nothing to do."""
        return self.source == READY_SHARDS

    @field_validator("shards", mode="before")
    @classmethod
    def _listed_with_weights(cls, shards: object) -> object:
        listed = shards if isinstance(shards, list) else [] if shards is None else [shards]
        return [{"path": each} if isinstance(each, str) else each for each in listed]

    @field_validator("source")
    @classmethod
    def _is_a_module(cls, source: str) -> str:
        if source not in (choices := [*SOURCES.names(), READY_SHARDS]):
            raise ValueError(not_a_choice(source, choices))
        return source

    @field_validator("datasets")
    @classmethod
    def _each_once(cls, datasets: list[Dataset]) -> list[Dataset]:
        if len(set(datasets)) < len(datasets):
            raise ValueError("a dataset is named twice")
        return datasets

    @model_validator(mode="after")
    def _benchmark_is_named(self) -> Self:
        if self.shards and not self.brings_shards:
            raise ValueError(f"data.shards is read only if data.source is {READY_SHARDS}")
        if self.source in ("refer", "hub") and not self.datasets:
            raise ValueError(f"data.datasets is empty, and source {self.source} needs one")
        if self.exhaustive is not None and self.source in (*WITH_OBJECTS, *WITH_SENTENCES_ALONE):
            raise ValueError(f"data.exhaustive must be null: {self.source} has no class names")
        if self.generated and self.source in WITH_SENTENCES_ALONE:
            raise ValueError(f"data.generated must be null: {self.source} lacks the objects")
        return self
