"""Chooses among the detector's boxes, and groups of them.

A few hundred labels cannot teach what words mean. So it reads the detector's opinion of each
word and each box's place among its rivals, and learns only how to weigh those. All that it
learns starts at zero, on top of `untrained_logits`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...ops.tensors import to_device, zero_linear
from . import units
from .choices import UNUSED, Choices, enclose, gather, nms
from .layout import GEOMETRY_TERMS, LAYOUT_TERMS, WORD_CLASSES, geometry, layout_terms
from .pool import WORD_EVIDENCE, Detections
from .spans import SPAN_KINDS

WIDTH, WORD_POOLS = 32, 4
GROUP_SIZES = (2, 3, 4, 6)  # of the detector's best boxes; one more group has all likely members
# Wide inputs are damped, or they would memorise the labels before the narrow ones have learned.
APPEARANCE_GAIN, MEANING_GAIN = 0.15, 0.04
WORD_CLASS_GAIN = 2
LOWEST_LOGIT, LONGEST_LEAD, WIDEST_GAP = -30, 6, 3  # beyond these, a logit says nothing more
OPINIONS = GROUP_TERMS = 4  # the inputs that `_read_boxes` and `_groups` add to the geometry
GROUP_LOGIT, MEMBER_LOGIT = -2.0, -1.0  # at the start, beside the best box's


@dataclass(frozen=True)
class Words:
    classes: Tensor  # [B, L, word classes], one-hot or zero
    meanings: Tensor  # [B, L, T], standardised


@dataclass(frozen=True)
class Pool:
    places: Tensor  # [B, K], among the patches
    prior: Tensor  # [B, K]
    appearance: Tensor  # [B, K, D]
    shift_scale: Tensor  # [B, K, 2], the detector's own


def untrained_logits(xyxy: Tensor, prior: Tensor, words: Words, preferences: Tensor) -> Tensor:
    wanted = words.classes.amax(dim=1) @ preferences
    logits = prior + (layout_terms(xyxy, prior) * wanted.unsqueeze(1)).sum(dim=-1)
    return logits.masked_fill(prior <= UNUSED, UNUSED)


class Ranker(nn.Module):
    def __init__(self, visual_width: int, text_width: int, dropout: float) -> None:
        super().__init__()
        classes = len(WORD_CLASSES)
        self.word_role = nn.Linear(2 * classes + 3 + SPAN_KINDS, WIDTH)
        self.word_meaning = nn.Linear(text_width, WIDTH)
        self.word_context = nn.Linear(3 * WIDTH, WIDTH)
        self.word_pools = nn.Linear(WIDTH, WORD_POOLS)
        self.phrase = nn.Linear(2 * WIDTH, WIDTH)
        self.evidence = nn.Linear(WORD_POOLS * WORD_EVIDENCE + GEOMETRY_TERMS + OPINIONS, WIDTH)
        self.appearance = nn.Linear(visual_width, WIDTH)
        self.group = nn.Linear(GEOMETRY_TERMS + GROUP_TERMS, WIDTH)
        self.layout = nn.Linear(LAYOUT_TERMS, WIDTH)
        self.alone, self.among_rivals = _mlp(dropout), _mlp(dropout)
        self.wanted_evidence = zero_linear(WIDTH, WORD_EVIDENCE)
        self.wanted_layout = zero_linear(WIDTH, LAYOUT_TERMS)
        self.learned_preferences = nn.Parameter(torch.zeros(classes, LAYOUT_TERMS))
        self.first_logits, self.last_logit = zero_linear(WIDTH, 2), zero_linear(WIDTH, 1)
        self.prior_gain, self.group_bias = (nn.Parameter(torch.zeros(())) for _ in range(2))
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, found: Detections, pool: Pool, words: Words, preferences: Tensor
    ) -> tuple[Choices, Tensor]:
        """The pool's boxes and then the groups; and what it made of its best box [B, WIDTH]."""
        xyxy, unused = gather(found.xyxy, pool.places), pool.prior <= UNUSED
        count = found.words.sum(dim=1, keepdim=True)
        read = self._read_words(found, words)
        summed = read.sum(dim=1) / count.sqrt()
        phrase = self.phrase(torch.cat([summed / count.sqrt(), gather(read, count[:, 0] - 1)], -1))

        evidence = found.word_evidence(pool.places)
        prior = (pool.prior - pool.prior[:, :1]).masked_fill(unused, 0)
        states = self._read_boxes(found, pool, xyxy, prior, read, evidence) + phrase.unsqueeze(1)
        states = states + self.alone(states)
        wanted = self.wanted_evidence(read) * (found.words / count.sqrt()).unsqueeze(-1)
        fit = (1 + self.prior_gain) * prior + torch.einsum("ble,bkle->bk", wanted, evidence)
        logits, members = (fit.unsqueeze(-1) + self.first_logits(states)).unbind(dim=-1)
        logits = logits.masked_fill(unused, UNUSED)
        members = (members + MEMBER_LOGIT).masked_fill(unused, UNUSED)

        stock = gather(found.whole_phrase, pool.places).masked_fill(unused, UNUSED)
        groups, group_states, group_logits = self._groups(xyxy, states, logits, stock, members)
        xyxy, states = torch.cat([xyxy, groups], dim=1), torch.cat([states, group_states], dim=1)
        logits = torch.cat([logits, group_logits], dim=1)
        layout = layout_terms(xyxy, logits)
        states = states + self.layout(layout)
        states = states + self.among_rivals(states)
        wanted = words.classes.amax(dim=1) @ (preferences + self.learned_preferences)
        wanted = wanted + self.wanted_layout(summed)
        change = (layout * wanted.unsqueeze(1)).sum(dim=-1) + self.last_logit(states).squeeze(-1)
        logits = (logits + change).masked_fill(logits <= UNUSED, UNUSED)
        members = functional.pad(members, (0, groups.shape[1]), value=UNUSED)
        summary = (logits.detach().softmax(dim=-1).unsqueeze(-1) * states).sum(dim=1)
        return Choices(xyxy, logits, members), summary

    @torch.no_grad()
    def offer_no_groups(self) -> None:
        """For a model that will not be trained, since only labels tell when a group fits."""
        self.group_bias.fill_(UNUSED)

    def _read_words(self, found: Detections, words: Words) -> Tensor:
        """[B, L, WIDTH], zero for padding."""
        real = found.words.unsqueeze(-1)
        place, count = real.cumsum(dim=1), real.sum(dim=1, keepdim=True)
        earlier = (words.classes.cumsum(dim=1) - words.classes).clamp_max(1)
        order = [1 / place, place / count, (1 / count).expand_as(place)]
        roles = torch.cat(
            [WORD_CLASS_GAIN * words.classes, earlier, *order, units.DETECTOR_LOGIT(found.peaks)],
            dim=-1,
        )
        read = self.word_role(roles)
        read = (read + MEANING_GAIN * self.word_meaning(self.dropout(words.meanings))) * real
        neighbours = functional.pad(functional.gelu(read), (0, 0, 1, 1)).unfold(1, 3, 1)
        return (read + self.word_context(neighbours.flatten(2))) * real

    def _read_boxes(
        self,
        found: Detections,
        pool: Pool,
        xyxy: Tensor,
        prior: Tensor,
        read: Tensor,
        evidence: Tensor,
    ) -> Tensor:
        shares = self.word_pools(read).masked_fill(~found.words.unsqueeze(-1), UNUSED).softmax(1)
        pooled = torch.einsum("blp,bkle->bkpe", shares, evidence).flatten(2)
        stock = gather(found.whole_phrase, pool.places).clamp_min(LOWEST_LOGIT)
        shift, scale = (pool.shift_scale - pool.shift_scale[:, :1]).unbind(dim=-1)
        logits = [units.LOG_PROBABILITY(prior), units.DETECTOR_LOGIT(stock)]
        opinions = torch.stack([*logits, units.SHIFT(shift), units.SCALE(scale)], dim=-1)
        states = self.evidence(torch.cat([pooled, geometry(xyxy), opinions], dim=-1))
        channels = self.dropout(torch.ones_like(pool.appearance[:, :1]))
        return states + APPEARANCE_GAIN * self.appearance(pool.appearance * channels)

    def _groups(
        self, xyxy: Tensor, states: Tensor, logits: Tensor, stock: Tensor, members: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For "the dogs": the boxes around several of the pool's, with their states and logits."""
        sizes = to_device(GROUP_SIZES, xyxy.device).expand(xyxy.shape[0], -1)
        best_few, likely = _leading(xyxy, stock, sizes), _leading(xyxy, members)
        chosen, gaps = (torch.cat(each, dim=1) for each in zip(best_few, likely, strict=True))
        groups, size = enclose(xyxy, chosen), chosen.sum(dim=-1, keepdim=True)
        last = (
            torch.eye(size.shape[1], device=size.device)[-1].expand(size.shape[0], -1).unsqueeze(-1)
        )
        own = self.group(torch.cat([geometry(groups), size.log(), gaps, last], dim=-1))
        shares = chosen / size
        group_logits = (
            shares @ logits.unsqueeze(-1) + GROUP_LOGIT + units.SCALAR_SPEED * self.group_bias
        )
        return groups, shares @ states + own, group_logits.masked_fill(size < 2, UNUSED).squeeze(-1)


def _leading(xyxy: Tensor, logits: Tensor, sizes: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Groups [B, G, K] of the best `sizes` [B, G] distinct boxes, or else of all over a logit of 0.

    Also [B, G, 2]: how far a group's last box lies behind its first, and ahead of the next.
    """
    order, is_distinct = nms(xyxy, logits)
    ranked = gather(logits, order).masked_fill(~is_distinct, UNUSED)
    sizes = (ranked > 0).sum(dim=1, keepdim=True) if sizes is None else sizes
    sizes = sizes.minimum(is_distinct.sum(dim=1, keepdim=True)).clamp_min(1)
    lead = functional.pad(ranked - ranked[:, :1], (0, 1), value=UNUSED).clamp_min(-LONGEST_LEAD)
    last, following = gather(lead, sizes - 1), gather(lead, sizes)
    chosen = order.argsort(dim=1).unsqueeze(1) < sizes.unsqueeze(-1)
    return chosen, torch.stack([last, (last - following).clamp_max(WIDEST_GAP)], dim=-1)


def _mlp(dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Dropout(dropout), nn.Linear(2 * WIDTH, WIDTH)
    )
