"""A batch of visual tokens on its way through an encoder, and the merges that shorten it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from ..coverage import Coverage
from ..errors import ModelError
from ..host import Merge, Plans
from ..layout import Layout
from ..methods.blurring import Round, match_in_rounds, mean_groups, sum_groups
from ..methods.token_blurring import TokenBlurring
from .patches import patch_cells


@dataclass(frozen=True)
class Blur(Merge):
    """A merge by ToB."""

    logits: Tensor  # [B, N before], the weights before their sigmoid, with their gradient


def stack_blurs(merges: Sequence[Merge]) -> tuple[Tensor, Coverage] | None:
    """The logits [B x layers, N] of all ToB's layers, and what those tokens cover."""
    blurs = [merge for merge in merges if isinstance(merge, Blur)]
    if not blurs:
        return None
    first, lengths = blurs[0].before, [each.before.length for each in blurs]
    # A later layer has fewer tokens. What follows its logits here covers nothing, as padding does.
    joined = torch.cat([each.logits for each in (*blurs, blurs[0])], dim=1)
    rows = [joined.narrow(1, sum(lengths[:n]), first.length) for n in range(len(blurs))]
    tokens = torch.stack([each.before.patch_tokens for each in blurs], dim=1).flatten(0, 1)
    patch_boxes = first.patch_boxes.repeat_interleave(len(blurs), dim=0)
    return torch.stack(rows, dim=1).flatten(0, 1), Coverage(patch_boxes, tokens, first.length)


@dataclass(frozen=True)
class Level:
    """One layer's output. A norm after the gate would cancel it, so the gate is kept apart."""

    special: Tensor  # [B, S, D], such as [CLS]
    patches: Tensor  # [B, N, D]
    gate: Tensor | None  # [B, N]
    coverage: Coverage

    def gated(self, values: Tensor) -> Tensor:
        return values if self.gate is None else values * self.gate.unsqueeze(-1).to(values.dtype)


class TokenStream:
    """Each row holds its special tokens, then its patch tokens, then batch padding."""

    def __init__(
        self, layout: Layout, owners: Tensor | None, special: int, plans: Plans | None
    ) -> None:
        """It has a row for each picture in `owners`, or else for each of the layout's."""
        self.layout, self.special, self.plans, self._owners = layout, special, plans, owners
        self.coverage = Coverage.unmerged(self.by_row(layout.patch_boxes))
        self.device = layout.patch_boxes.device
        self.merges: list[Merge] = []
        self._quotas = self.by_row(layout.quotas.T)
        self._matchings = 0  # done so far
        self._level: Level | None = None
        self._text: Tensor | None = None  # which `_summary` is of

    def by_row(self, by_picture: Tensor) -> Tensor:
        return by_picture if self._owners is None else by_picture.index_select(0, self._owners)

    def advance(self, tokens: Tensor) -> None:
        self.tokens, self._level = tokens, None

    @property
    def level(self) -> Level:
        return self._level or Level(*self.split(), None, self.coverage)

    def split(self, tokens: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The special tokens and the patch tokens."""
        tokens = self.tokens if tokens is None else tokens
        special, patches = tokens.split((self.special, tokens.shape[1] - self.special), dim=1)
        return special, patches

    def filled(self, special: int = 0) -> Tensor | None:
        """Which places hold a token, with `special` more in front; None if all do."""
        if not self.layout.ragged:
            return None
        filled = self.by_row(self.layout.filled[self._matchings])
        return functional.pad(filled, (special, 0), value=True) if special else filled

    def sizes(self) -> Tensor:
        """How many patches each token holds, [B, N]."""
        tokens, ones = self.coverage.patch_tokens, self.by_row(self.layout.filled[0]).long()
        return ones.new_zeros(tokens.shape[0], self.coverage.length).scatter_add_(1, tokens, ones)

    def centres(self) -> Tensor:
        """The mean centre of each token's patches [B, N, 2], as y and x in 0..1 of the grid."""
        layout = self.layout
        patches = (patch_cells(layout) + 0.5) / layout.grids.unsqueeze(1)
        patches = self.by_row(patches * layout.filled[0].unsqueeze(-1))
        sums = sum_groups(patches, self.coverage.patch_tokens, self.coverage.length)
        return sums / self.sizes().clamp_min(1).unsqueeze(-1)

    def record(
        self,
        method: str,
        layer: int,
        plan: Callable[..., Tensor],
        rounds: int = 1,
    ) -> Tensor:
        """Account for the layout's next merge, and return its assignment.

        That is the replayed one, or else what `plan` makes of each `Round`.
        """
        layout, steps = self.layout, range(self._matchings, self._matchings + rounds)
        lengths = [layout.filled[step + 1].shape[1] for step in steps]
        if self.plans is None:
            assignment = plan(*zip((self._quotas[:, n] for n in steps), lengths, strict=True))
        else:
            assignment = self.plans[method, layer]
        self._matchings += rounds
        if layout.ragged:  # Padding may point past the end; it has no area, so any token will do.
            assignment = assignment.clamp_max(lengths[-1] - 1)
        before, self.coverage = self.coverage, self.coverage.merged(assignment, lengths[-1])
        self.merges.append(Merge(method, layer, assignment, before, self.coverage, None))
        return assignment

    def blur(
        self,
        layer: int,
        module: TokenBlurring,
        text: Tensor,
        text_valid: Tensor,
        similarity: Callable[[], Tensor | None] = lambda: None,
        prior: Tensor | None = None,
    ) -> None:
        """`prior` [B, N] is added to the logits of Eq. 3."""
        level, valid = self.level, self.filled()
        special, patches = level.special, level.patches
        # Replayed merges need no weights, unless those scale the tokens.
        is_weighed = self.plans is None or module.scales_tokens
        if is_weighed:
            if module.word_score or text is not self._text:  # else every layer's is the same
                self._text, self._summary = text, module.summarise(text, text_valid)
            logits = module.score(patches, self._summary)
            logits = logits if prior is None else logits + prior
            weights = logits.sigmoid()

        def plan(*rounds: Round) -> Tensor:
            return match_in_rounds(
                patches, weights, rounds, module.alpha, valid, similarity(), module.pair_weight
            )

        groups = self.record("tob", layer, plan, module.rounds), self.coverage.length, valid
        if is_weighed:
            merge = self.merges.pop()
            found = (merge.assignment, merge.before, merge.after, weights.detach(), logits)
            self.merges.append(Blur("tob", layer, *found))
        merged, gate = mean_groups(patches, *groups), None
        if module.scales_tokens:
            gate = mean_groups(weights.unsqueeze(-1), *groups).squeeze(-1)
        level = Level(special, merged, gate, self.coverage)
        self.tokens, self._level = torch.cat([special, level.gated(merged)], dim=1), level


def blurring_modules(config: ModelConfig, depth: int, width: int, text_width: int) -> nn.ModuleDict:
    """A ToB module for each layer that it follows, under that layer's number."""
    tob = config.tob
    layers = sorted(set(tob.layers)) if tob.enabled else []
    check_depth("tob.layers", max(layers, default=0), depth)
    settings = (tob.width, tob.r, tob.alpha, tob.pooling, tob.gate, tob.rounds, tob.pair_weight)
    return nn.ModuleDict({str(n): TokenBlurring(width, text_width, *settings) for n in layers})


def check_depth(key: str, layer: int, depth: int) -> None:
    if layer > depth:
        raise ModelError(f"model.{key}: {layer} is more than this model's {depth} layer(s)")
