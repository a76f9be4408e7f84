"""A stack of vision layers with ToB between them, run once per picture up to the first ToB."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any

from torch import Tensor, nn

from ..components import FAMILIES
from ..config import ModelConfig
from ..encoders import Encoders, find_family
from ..errors import ModelError
from ..host import Encoded, Host, Merge, Plans, Stacked, as_patches, stacked
from ..inputs import IMAGENET, Batch, Normalisation, Patches, Picture
from ..methods.blurring import Round, pair_similarity
from .stream import Level, TokenStream, blurring_modules


class Trunk(nn.Module, ABC):
    patch: int
    depth: int
    width: int
    special: int  # leading tokens, such as [CLS], which are never merged or gated
    normalisation: Normalisation = IMAGENET

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.gradient_checkpointing = False

    def attach(self, read: Collection[int], text_width: int) -> None:
        """Add ToB, and name the layers whose output the host reads."""
        self.read = set(read)
        self.blurring: Any = blurring_modules(self.config, self.depth, self.width, text_width)
        # The text first acts on the output of this layer.
        self.last_shared = min(map(int, self.blurring), default=self.depth)

    @abstractmethod
    def embed(self, pictures: Patches) -> Tensor:
        """[P, special + most patches, width]."""

    @abstractmethod
    def run_layer(self, number: int, stream: TokenStream) -> None: ...

    @abstractmethod
    def shared_parameters(self) -> list[nn.Parameter]:
        """The weights that `encode` reads."""

    def normalise(self, patches: Tensor) -> Tensor:
        """The encoder's final norm, if it has one."""
        return patches

    def loaded_parameters(self) -> list[nn.Parameter]:
        """Weights that came from a checkpoint, besides those of an encoder loaded by name."""
        return []

    def departures(self) -> list[str]:
        return []

    def pretraining_sets(self) -> list[str]:
        return []

    def encode(self, pictures: Sequence[Picture], plans: Plans | None) -> Stacked:
        pictures = as_patches(pictures, self.config, self.patch)
        stream = TokenStream(pictures.layout, None, self.special, plans)
        stream.advance(self.embed(pictures))
        tensors, padding = {}, {}

        def store(name: str, rows: Tensor, filled: Tensor | None) -> None:
            tensors[name] = rows
            if filled is not None:
                padding[name] = (~filled).sum(dim=1)

        for number in range(1, self.last_shared + 1):
            before = stream.filled()
            self.run_layer(number, stream)
            if stream.merges and stream.merges[-1].layer == number:
                store(f"merge{number}", stream.merges[-1].assignment, before)
            if number in self.read or number == self.last_shared:
                store(f"layer{number}", stream.tokens, stream.filled())
        return Stacked(tensors, padding)

    def finish(
        self, batch: Batch, encoded: Sequence[Encoded], text: Tensor, plans: Plans | None
    ) -> tuple[dict[int, Level], list[Merge]]:
        """For each phrase, the layers that the host reads and the merges that led to them."""
        stream = TokenStream(batch.layout, batch.owner_index, self.special, plans)
        shared = stacked(encoded)

        def similarity() -> Tensor | None:
            # The first blurred layer's similarities serve all of a picture's phrases.
            if number == self.last_shared:
                return stream.by_row(pair_similarity(shared[f"layer{number}"][:, self.special :]))
            return None

        def planned(_: Round) -> Tensor:
            return stream.by_row(shared[f"merge{number}"])

        levels = {}
        for number in range(1, self.depth + 1):
            if number > self.last_shared:
                self.run_layer(number, stream)
            if f"merge{number}" in shared:
                stream.record(self.config.rival.method, number, planned)
            if (tokens := shared.get(f"layer{number}")) is not None:
                stream.advance(stream.by_row(tokens))
            if str(number) in self.blurring:
                stream.blur(number, self.blurring[str(number)], text, batch.token_valid, similarity)
            if number in self.read:
                levels[number] = stream.level
        return levels, stream.merges


def build_trunk(config: ModelConfig, encoders: Encoders, kind: type = Trunk) -> Trunk:
    """The vision encoder, run by its family's file in `encoders/`. The host can use a `kind`."""
    model_type = encoders.model_type("vision_encoder")
    if family := find_family(model_type):
        trunk: Trunk = FAMILIES.load(family).build(config, encoders)
        if issubclass(type(trunk), kind):
            return trunk
    raise ModelError(
        f"model.vision_encoder: host {config.host} cannot use {config.vision_encoder}, whose "
        f"model_type is {model_type}; docs/reference/hosts.md lists each host's encoders"
    )


class TrunkHost(Host):
    """A host whose picture goes through a `Trunk`."""

    def __init__(self, config: ModelConfig, trunk: Trunk) -> None:
        super().__init__(config, trunk.patch)
        self.trunk = trunk

    def encode_pictures(
        self, pictures: Sequence[Picture], plans: Plans | None = None
    ) -> Sequence[Encoded]:
        return self.trunk.encode(pictures, plans)

    def picture_parameters(self) -> list[nn.Parameter]:
        return self.trunk.shared_parameters()

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return [*super().pretrained_parameters(), *self.trunk.loaded_parameters()]

    def departures(self) -> list[str]:
        return self.trunk.departures()

    def pretraining_sets(self) -> list[str]:
        return self.trunk.pretraining_sets()
