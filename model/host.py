"""The interface between a grounding network and its losses, evaluation and figures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .components import HOSTS
from .config import ModelConfig
from .coverage import Coverage
from .encoders import Encoders, is_pretrained
from .errors import ModelError
from .inputs import Batch, Patches, Picture
from .layout import lay_out
from .methods.blurring import sum_groups
from .ops.cpu_linear import speed_up_linear_layers
from .ops.tensors import pad_rows

Encoded = dict[str, Tensor]  # one picture's text-independent work
Plans = Mapping[tuple[str, int], Tensor]  # merges to repeat: an assignment by method and layer
BoxLoss = Callable[[Tensor, Tensor], Tensor]  # cxcywh [S, B, 4] and true xyxy [B, 4] to [B]


@dataclass(frozen=True)
class Stacked(Sequence[Encoded]):
    """Several pictures' `Encoded`, with each name's tensors as one [P, most rows, ...]."""

    tensors: Encoded
    padding: Mapping[str, Tensor] = field(default_factory=dict)  # [P], the rows after its own

    def __len__(self) -> int:
        return len(next(iter(self.tensors.values())))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            parts = (
                {n: t[index] for n, t in each.items()} for each in (self.tensors, self.padding)
            )
            return Stacked(*parts)
        own = {name: rows[index] for name, rows in self.tensors.items()}
        return own | {n: own[n][: len(own[n]) - rows[index]] for n, rows in self.padding.items()}


def stacked(encoded: Sequence[Encoded]) -> Encoded:
    if isinstance(encoded, Stacked):
        return encoded.tensors
    return {name: pad_rows([entry[name] for entry in encoded]) for name in encoded[0]}


def as_patches(pictures: Sequence[Picture], config: ModelConfig, patch: int) -> Patches:
    if isinstance(pictures, Patches):
        return pictures
    return Patches.of(pictures, patch, lay_out(config, patch, [each.frame for each in pictures]))


@dataclass(frozen=True)
class Merge:
    """One reduction of the visual tokens."""

    method: str  # tob, tome or toe
    layer: int
    assignment: Tensor  # [B, N before], each token's index afterwards
    before: Coverage
    after: Coverage
    weights: Tensor | None  # [B, N before], ToB's text-aware weights, detached


def merges_in_box(merges: Sequence[Merge], xyxy: Tensor) -> Tensor:
    """The share [B] of a picture's merges that fall inside its box [B, 4]; NaN without any.

    A group of n tokens is n - 1 merges, which lie inside as far as the group's area does.
    """
    inside = total = xyxy.new_zeros(len(xyxy))
    for merge in merges:
        real = merge.before.valid
        members = sum_groups(real[..., None].float(), merge.assignment, merge.after.length, real)
        joined = (members.squeeze(-1) - 1).clamp_min(0)
        inside = inside + (joined * merge.after.box_mask(xyxy)).sum(dim=1)
        total = total + joined.sum(dim=1)
    return inside / total


@dataclass(frozen=True)
class Matches:
    """Every box that may fit a phrase, free of duplicates."""

    xyxy: Tensor  # [B, K, 4], as fractions of the canvas
    logits: Tensor  # [B, K]; over 0 is a match, and -inf is padding


class TrueObjects(NamedTuple):
    """One picture's labels, by the number of each class among the host's."""

    xyxy: list[list[float]]  # as fractions of the canvas
    classes: list[int]  # of each of those
    complete: list[int]  # the classes of which it has no other object


@dataclass(frozen=True)
class HostOutput:
    boxes: Tensor  # [stages, B, 4], fp32 cxcywh as fractions of the canvas; the last is the answer
    attention_logits: Tensor  # [layers, B, heads, N], from the query to the visual tokens
    coverage: Coverage  # of those N tokens
    merges: list[Merge]
    extras: dict[str, Tensor] = field(default_factory=dict)  # for the host's own `box_loss`
    confidence: Tensor | None = None  # [B], a logit that the answer is right
    matches: Matches | None = None
    untrained_box: Tensor | None = None  # [B, 4] cxcywh, the answer that it gave before training
    # For each row, its picture's boxes of the classes, with duplicates; see prediction/objects.py.
    detections: list[Encoded] | None = None


class ImageSizeError(ModelError):
    """Its message starts with the name under which the size was given."""


def check_image_size(name: str, size: int, patch: int) -> None:
    if size % patch:
        fitting = max(1, round(size / patch)) * patch
        raise ImageSizeError(
            f"{name}: {size} is no multiple of the encoder's {patch} px patch; "
            f"did you mean {fitting}?"
        )


class Host(nn.Module, ABC):
    """A grounding network, split where the text first matters."""

    class_names: Sequence[Sequence[str]] = ()  # the names of each class that it detects
    # Whether it reads only tensors of a batch. Code that follows `Batch.owners` or each picture's
    # frame would be compiled anew for every step.
    compiles_whole = False

    def __init__(self, config: ModelConfig, patch: int) -> None:
        """`patch` is the side of a visual token, in pixels."""
        super().__init__()
        check_image_size("model.image_size", config.image_size, patch)
        self.config, self.patch = config, patch

    @abstractmethod
    def encode_pictures(
        self, pictures: Sequence[Picture], plans: Plans | None = None
    ) -> Sequence[Encoded]:
        """All the work that is independent of the text."""

    @abstractmethod
    def ground(
        self, batch: Batch, encoded: Sequence[Encoded], plans: Plans | None = None
    ) -> HostOutput:
        """The rest of the work, for each phrase."""

    @abstractmethod
    def picture_parameters(self) -> list[nn.Parameter]:
        """The weights that `encode_pictures` reads."""

    def read_picture(self, patches: Patches) -> Encoded:
        """Prediction's work for one picture, as a function of tensors that can be exported."""
        return stacked(self.encode_pictures(patches))

    def read_phrases(self, batch: Batch, picture: Encoded) -> HostOutput:
        """And the rest, given what `read_picture` returned."""
        return self.ground(batch, Stacked(picture))

    def pretrained_parameters(self) -> list[nn.Parameter]:
        """The weights that were loaded and not drawn at random; they have their own rate."""
        return [
            weight
            for role, encoder in self.encoders().items()
            if is_pretrained(getattr(self.config, role))
            for weight in encoder.parameters()
        ]

    def departures(self) -> list[str]:
        """How what was really loaded differs from the published system."""
        return []

    def pretraining_sets(self) -> list[str]:
        """Labelled picture sets behind its loaded weights, which a benchmark may draw on too."""
        return []

    def box_loss(self, output: HostOutput, target_xyxy: Tensor, loss: BoxLoss) -> Tensor:
        """Each expression's loss [B], before AttBalance."""
        return loss(output.boxes, target_xyxy)

    def match_loss(
        self, output: HostOutput, boxes_xyxy: Tensor, valid: Tensor, loss: BoxLoss
    ) -> Tensor | dict[str, Tensor] | None:
        """Each row's loss [B] on all its true boxes [B, M, 4], of which `valid` [B, M] are real.

        A row with none is an absence. Only a host that overrides this is trained on absences.
        Several losses, by name, are added up, and each has its own curve.
        """
        return None

    def detect_classes(
        self, classes: Sequence[Sequence[str]], tokenizer: PreTrainedTokenizerBase
    ) -> None:
        """Given the labels' classes, if any. A host that can use them sets `class_names`."""

    def class_loss(self, output: HostOutput, objects: Sequence[TrueObjects]) -> Tensor:
        """For a host with `class_names`, each row's loss [B] on all the objects of its picture."""
        raise NotImplementedError

    @property
    def learns_matches(self) -> bool:
        return type(self).match_loss is not Host.match_loss

    def forward(
        self,
        batch: Batch,
        encoded: Sequence[Encoded] | None = None,
        replay: Sequence[Merge] | None = None,
    ) -> HostOutput:
        """`replay` repeats another pass's merges, so that both have the same tokens."""
        return self.ground(batch, *self._encoded_and_plans(batch, encoded, replay))

    def _encoded_and_plans(
        self, batch: Batch, encoded: Sequence[Encoded] | None, replay: Sequence[Merge] | None
    ) -> tuple[Sequence[Encoded], Plans | None]:
        plans = {(merge.method, merge.layer): merge.assignment for merge in replay or ()} or None
        if encoded is None:
            # Only the rivals, which read no text, can merge this early.
            early = {k: _by_picture(batch, v) for k, v in (plans or {}).items() if k[0] != "tob"}
            encoded = self.encode_pictures(batch.pictures, early or None)
        return encoded, plans

    def replayed_attention(
        self, batch: Batch, encoded: Sequence[Encoded] | None, replay: Sequence[Merge]
    ) -> Tensor:
        """All that MRC reads of the momentum model. Override it to skip the later layers."""
        return self(batch, encoded, replay).attention_logits

    def prepare_untrained(self) -> None:
        """Called where the host will answer with no training."""

    def encoders(self) -> dict[str, PreTrainedModel]:
        """The transformers models, which are attributes named for their roles."""
        return {
            role: module
            for path, module in self.named_modules()
            if (role := path.rpartition(".")[2]) in ("vision_encoder", "text_encoder")
        }

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.config.frozen_text and (text := self.encoders().get("text_encoder")):
            text.eval()
        return self

    def checkpoint_gradients(self, enabled: bool) -> None:
        """Recompute the long layers in the backward pass, where a part offers that."""
        inside = {part for encoder in self.encoders().values() for part in encoder.modules()}
        for module in self.modules():
            if hasattr(module, "gradient_checkpointing") and module not in inside:
                vars(module)["gradient_checkpointing"] = enabled


def _by_picture(batch: Batch, rows: Tensor) -> Tensor:
    """The row of each picture's first phrase."""
    pictures = torch.arange(batch.layout.grids.shape[0], device=rows.device)
    return rows[(pictures.unsqueeze(1) == batch.owner_index).byte().argmax(dim=1)]


def build_host(config: ModelConfig, encoders: Encoders) -> Host:
    """Each module in `hosts/` is a host, and offers `build(config, encoders)`."""
    if config.host not in HOSTS.names():
        raise ModelError(f"host {config.host!r} is not one of {', '.join(HOSTS.names())}")
    host = HOSTS.load(config.network).build(config, encoders)
    if config.rival.method != "none" and not any(
        hasattr(m, "rival_layers") for m in host.modules()
    ):
        raise ModelError(f"model.rival.method: {config.rival.method} needs a vision transformer")
    if config.vision_weights and not encoders.checkpoint_was_read:
        raise ModelError("model.vision_weights is for DETR or BEiT-3, and this model has neither")
    speed_up_linear_layers(host)
    return host
