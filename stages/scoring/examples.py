"""What `evaluate` leaves of the model for the report, which then needs neither it nor torch."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from model.config import ModelConfig
from model.explanation import Explanation
from model.frames import Frame, fit_frame
from pipeline.common.atomic import atomic_file
from stages.common.errors import UsageError


@dataclass(frozen=True)
class Framing:
    patch: int
    image_size: int
    padding: str

    def frame(self, width: int, height: int) -> Frame:
        return fit_frame(self._config, self.patch, width, height)

    @cached_property
    def _config(self) -> ModelConfig:
        return ModelConfig.model_construct(image_size=self.image_size, padding=self.padding)


@dataclass(frozen=True)
class Example:
    jpeg: bytes
    explanation: Explanation
    true_xyxy: list[float]


@dataclass(frozen=True)
class Examples:
    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)

    singles: list[Example]
    pair: list[Example]  # of one picture
    framing: Framing
    is_calibrated: bool
    has_classes: bool

    def write(self, path: Path) -> None:
        """As JSON that refers to NumPy arrays, because reading a pickle could run anything."""
        arrays: dict[str, Any] = {}

        def refer_to(value: np.ndarray | bytes) -> dict[str, Any]:
            arrays[name := str(len(arrays))] = np.void(value) if isinstance(value, bytes) else value
            return {"array": name}

        fields = json.dumps(asdict(self), default=refer_to)
        with atomic_file(path) as partial:
            np.savez_compressed(partial, fields=fields, **arrays)


def read_examples(path: Path) -> Examples:
    if not path.is_file():
        raise UsageError(f"{path} is missing; run `dvc repro evaluate` first")
    with np.load(path) as arrays:

        def follow(fields: dict[str, Any]) -> Any:
            if "array" not in fields:
                return fields
            array = arrays[fields["array"]]
            return array if array.ndim else array.tobytes()

        fields = json.loads(arrays["fields"].item(), object_hook=follow)
    return TypeAdapter(Examples).validate_python(fields)
