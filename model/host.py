"""The interface between a grounding network and its losses, evaluation and figures."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from . import hosts
from .config import ModelConfig
from .coverage import Coverage
from .cpu_linear import speed_up_linear_layers
from .encoders import Encoders
from .errors import ModelError
from .inputs import Batch, Picture


@dataclass(frozen=True)
class Merge:
    """One reduction of the visual tokens."""

    layer: int
    assignment: Tensor  # [B, N before], each token's index afterwards
    before: Coverage
    after: Coverage
    weights: Tensor  # [B, N before], the text-aware weights, detached


@dataclass(frozen=True)
class HostOutput:
    boxes: Tensor  # [stages, B, 4], fp32 cxcywh as fractions of the canvas; the last is the answer
    attention_logits: Tensor  # [layers, B, heads, N], from the query to the visual tokens
    coverage: Coverage  # of those N tokens
    merges: list[Merge]


class Host(nn.Module, ABC):
    """A grounding network, split where the text first matters."""

    patch: int  # a canvas's sides must be multiples of this

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.gradient_checkpointing = False

    @abstractmethod
    def encode_pictures(self, pictures: Sequence[Picture]) -> list[Tensor]:
        """All the work that is independent of the text: one tensor for each picture."""

    @abstractmethod
    def ground(
        self, batch: Batch, encoded: Sequence[Tensor], replay: Sequence[Merge] | None = None
    ) -> HostOutput:
        """The rest of the work, for each phrase. `replay` repeats another pass's merges."""

    @abstractmethod
    def picture_parameters(self) -> list[nn.Parameter]:
        """The weights that `encode_pictures` reads."""

    @abstractmethod
    def pretrained_parameters(self) -> list[nn.Parameter]:
        """The weights that were loaded and not drawn at random."""

    def forward(
        self,
        batch: Batch,
        encoded: Sequence[Tensor] | None = None,
        replay: Sequence[Merge] | None = None,
    ) -> HostOutput:
        if encoded is None:
            encoded = self.encode_pictures(batch.pictures)
        return self.ground(batch, encoded, replay)


def host_names() -> list[str]:
    return sorted(found.name for found in pkgutil.iter_modules(hosts.__path__))


def build_host(config: ModelConfig, encoders: Encoders) -> Host:
    """Each module in `hosts/` is a host, and offers `build(config, encoders)`."""
    if config.host not in host_names():
        raise ModelError(f"host {config.host!r} is not one of {', '.join(host_names())}")
    host = importlib.import_module(f"{hosts.__name__}.{config.host}").build(config, encoders)
    speed_up_linear_layers(host)
    return host
