"""The small YAML files that describe the demo, a download or a hub dataset."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from ..common.errors import DataError
from ..common.problems import explain

FORMAT = 1
Url = Annotated[str, Field(pattern=r"^https?://[^/\s]+/\S*$")]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Patience(Strict):
    """How long a transfer keeps trying."""

    attempts: PositiveInt = 5  # rounds over the mirrors; resuming with progress is free
    timeout_seconds: PositiveFloat = 60
    wait_seconds: NonNegativeFloat = 2  # doubles after each round


class RemoteFile(Strict):
    urls: list[Url] = Field(min_length=1)
    bytes: PositiveInt | None = None
    sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")] | None = None
    md5: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{32}$")] | None = None

    @model_validator(mode="after")
    def _has_checksum(self) -> Self:
        if not (self.sha256 or self.md5):
            raise ValueError("give the file's sha256 or md5")
        return self


class DemoDescription(Strict):
    kind: Literal["demo"] = "demo"
    scenes: dict[Literal["train", "val", "test"], PositiveInt] = Field(min_length=1)
    picture_size: int = Field(default=128, ge=48, le=2048)
    object_size: tuple[PositiveFloat, PositiveFloat] = (0.18, 0.40)
    expressions_per_scene: PositiveInt = 5
    mix: dict[Literal["attribute", "position", "relation"], NonNegativeFloat] = {
        "attribute": 0.50,
        "position": 0.22,
        "relation": 0.28,
    }

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        smallest, largest = self.object_size
        if not (0.05 <= smallest <= 0.25 and smallest <= largest <= 0.5):
            raise ValueError("object_size runs from 0.05 to 0.25 at its low end, to at most 0.5")
        if not any(self.mix.values()):
            raise ValueError("mix needs a share above 0")
        return self


class ReferDescription(Strict):
    kind: Literal["refer"] = "refer"
    archives: dict[str, RemoteFile]
    transfer: Patience = Patience()


def _names_a_photo(url: str) -> str:
    if "{id}" not in url:
        raise ValueError("the URL needs {id}, which stands for the photo's 12-digit id")
    return url


class CocoDescription(Strict):
    kind: Literal["coco"] = "coco"
    fetch: Literal["photos", "zip"] = "photos"
    photo_urls: list[Annotated[Url, AfterValidator(_names_a_photo)]] = []
    zip: RemoteFile | None = None
    connections: int = Field(default=16, ge=1, le=64)
    transfer: Patience = Patience()

    @model_validator(mode="after")
    def _has_urls(self) -> Self:
        needed = "photo_urls" if self.fetch == "photos" else "zip"
        if not getattr(self, needed):
            raise ValueError(f"fetch: {self.fetch} needs {needed}")
        return self


def _is_on_the_hub(repository: str) -> str:
    # DVC would not see edits to a folder that only this file names.
    if Path(repository).exists() or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository):
        raise ValueError("give a hub name, OWNER/NAME; a local folder goes in data.annotations")
    return repository


class HubRepository(Strict):
    repository: Annotated[str, AfterValidator(_is_on_the_hub)]
    revision: str | None = None


class HubDescription(Strict):
    kind: Literal["hub"] = "hub"
    datasets: dict[str, HubRepository]


Description = TypeVar(
    "Description", DemoDescription, ReferDescription, CocoDescription, HubDescription
)


def is_description(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()


def read_description(
    path: Path, model: type[Description], *, setting: str, source: str
) -> Description:
    """Read the description that `setting` names; `source` is the data.source that needs it."""
    kind = model.model_fields["kind"].default
    if not path.exists():
        raise DataError(f"{setting}: {path} does not exist")
    misfit = (
        f"data.source is {source}, but {setting} ({path}) is not a description of kind {kind}, "
        f"such as pipeline/sources/{kind}.yaml. `tobvg preset` sets the source and paths together"
    )
    if not is_description(path):
        raise DataError(misfit)
    try:
        content = YAML(typ="safe").load(path)
    except YAMLError as error:
        raise DataError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise DataError(misfit)
    version = content.pop("format", FORMAT)
    if version != FORMAT:
        raise DataError(f"{path} has format {version}; this tobvg reads format {FORMAT}")
    if content.get("kind") != kind:
        raise DataError(misfit)
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise DataError(f"{path}: {explain(error)}") from error
