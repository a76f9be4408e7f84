"""Reading and checking manifest.json."""

import hashlib
import json
from collections import Counter
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator

from ..common.errors import DataError
from .files import Root, locate, read_file

# Format 2 may show a picture at a reduced size. A set that has none such is written as format 1,
# which older readers open too.
FORMAT_UNSCALED, FORMAT_REDUCED = 1, 2
FORMAT = FORMAT_REDUCED  # the newest
MANIFEST = "manifest.json"
TRAIN = "train"
COUNTS = ("generated_expressions", "implied_absences")  # of what the field `generated` holds
LARGEST_MANIFEST = 2**27
PLAIN_NAME = r"\w[\w+.-]*"  # of a split or dataset: exports name files after them


class _File(BaseModel):
    model_config = ConfigDict(strict=True)

    path: str
    view: int = Field(ge=0)
    bytes: int = Field(gt=0, le=2**33)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")

    @field_validator("path")
    @classmethod
    def _stays_inside(cls, path: str) -> str:
        if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
            raise ValueError("the path leaves the manifest's folder")
        return path


class _Shard(_File):
    samples: PositiveInt
    expressions: int = Field(ge=0)
    absences: int = Field(default=0, ge=0)
    generated_expressions: int = Field(default=0, ge=0)
    implied_absences: int = Field(default=0, ge=0)


class _Split(BaseModel):
    model_config = ConfigDict(strict=True)

    images: PositiveInt
    expressions: PositiveInt
    several_boxes: int = Field(default=0, ge=0)
    masks: int = Field(default=0, ge=0)
    absences: int = Field(default=0, ge=0)
    shards: list[_Shard] = Field(min_length=1)
    indexes: list[_File] = []


class _Recipe(BaseModel):
    model_config = ConfigDict(strict=True)

    views: int = Field(ge=0, le=100_000)
    max_side: PositiveInt | None = None


class _Manifest(BaseModel):
    format: int = Field(ge=FORMAT_UNSCALED, le=FORMAT)
    source: dict[str, Any]
    recipe: _Recipe
    splits: dict[Annotated[str, Field(pattern=f"^{PLAIN_NAME}$")], _Split] = Field(min_length=1)


def read_manifest(root: Root) -> dict[str, Any]:
    """The manifest in this folder or at this URL, checked to be whole and of a known format."""
    return read_manifest_and_hash(root)[0]


def read_manifest_and_hash(root: Root) -> tuple[dict[str, Any], str]:
    """The manifest holds every shard's SHA-256, so its own stands for the whole set."""
    place = locate(root, MANIFEST)
    content = read_file(root, MANIFEST, LARGEST_MANIFEST)
    try:
        manifest: dict[str, Any] = json.loads(content)
    except ValueError as error:
        raise DataError(f"{place} is not valid JSON: {error}") from error
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise DataError(f"{place} has format {version}; this tobvg reads {FORMAT}. Upgrade tobvg.")
    try:
        _Manifest.model_validate(manifest)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise DataError(f"{place} is not a shard manifest: {field}: {first['msg']}") from error
    for split in manifest["splits"]:
        _check_views_are_whole(manifest, split, place)
    return manifest, hashlib.sha256(content).hexdigest()


def count_views(manifest: dict[str, Any], split: str) -> int:
    """How many views the split has, the original included."""
    if split not in manifest["splits"]:
        raise DataError(
            f"The shards have no split {split!r}, only {', '.join(manifest['splits'])}."
        )
    return 1 + int(manifest["recipe"]["views"]) if split == TRAIN else 1


def has_masks(manifest: dict[str, Any]) -> bool:
    return any("masks" in entry for entry in manifest["splits"].values())


def list_shards(manifest: dict[str, Any], split: str, view: int) -> list[dict[str, Any]]:
    check_view(manifest, split, view)
    return [shard for shard in manifest["splits"][split]["shards"] if shard["view"] == view]


def check_view(manifest: dict[str, Any], split: str, view: int) -> None:
    views = count_views(manifest, split)
    if view not in range(views):
        stored = f"views 0 to {views - 1}" if views > 1 else "view 0"
        raise DataError(f"Split {split!r} has no view {view!r}, only {stored}.")


def describe_counts(entry: dict[str, Any]) -> str:
    """A split's entry in words."""
    text = f"{entry['images']:,} pictures, {entry['expressions']:,} expressions"
    if several := entry.get("several_boxes"):
        text += f" ({several:,} with several boxes)"
    if masks := entry.get("masks"):
        text += f", {masks:,} of them with a mask"
    others = (key for key in ("absences", *COUNTS) if entry.get(key))
    return text + "".join(f", {entry[key]:,} {key.replace('_', ' ')}" for key in others)


def _check_views_are_whole(manifest: dict[str, Any], split: str, place: str) -> None:
    entry = manifest["splits"][split]
    if len({shard["path"] for shard in entry["shards"]}) < len(entry["shards"]):
        raise DataError(f"{place} lists a shard of {split!r} twice.")
    for unit in ("expressions", "absences", *COUNTS):
        listed: Counter[int] = Counter()
        for shard in entry["shards"]:
            listed[shard["view"]] += shard.get(unit, 0)
        for view in range(count_views(manifest, split)):
            if listed[view] != entry.get(unit, 0):
                raise DataError(
                    f"{place} lists shards for {listed[view]:,} of the {entry.get(unit, 0):,} "
                    f"{unit} of {split!r}, view {view}."
                )
