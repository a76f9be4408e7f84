"""What the frozen detector says of a phrase, and the pool of its best boxes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ... import boxes
from . import units
from .choices import UNUSED, gather, topk
from .spans import PAIR, PREFIX, SPAN_KINDS

POOL_SIZE = 32
LANDMARKS = 6  # boxes kept for each word, such as the shirts in "man in a blue shirt"
RELATIONS = 7  # of a box to what a word names; see `word_evidence`
WORD_EVIDENCE = 2 * SPAN_KINDS + RELATIONS
WORST_FIT = -8


@dataclass(frozen=True)
class Detections:
    """For N tokens and L words. Each word ends three spans; see `spans.py`."""

    xyxy: Tensor  # [B, N, 4]
    cosines: Tensor  # [B, N, L, kinds]
    logits: Tensor  # likewise; UNUSED for padding tokens
    words: Tensor  # [B, L], which are real
    prior: Tensor  # [B, N]: log probabilities, summed over the prefixes, in which the subject leads
    whole_phrase: Tensor  # [B, N]: the stock detector's logit
    peaks: Tensor  # [B, L, kinds]: each span's best logit

    @classmethod
    def of(cls, xyxy: Tensor, cosines: Tensor, logits: Tensor, words: Tensor) -> "Detections":
        each = logits[..., PREFIX].log_softmax(dim=1)
        prior = each.masked_fill(~words.unsqueeze(1), UNUSED).logsumexp(dim=-1)
        prior = prior.masked_fill(logits[:, :, 0, 0] <= UNUSED, UNUSED)
        whole_phrase = gather(logits[..., PREFIX].mT, words.sum(dim=1) - 1)
        return cls(xyxy, cosines, logits, words, prior, whole_phrase, logits.amax(dim=1))

    def word_evidence(self, places: Tensor) -> Tensor:
        """[B, K, L, WORD_EVIDENCE]: how each box fits each word, and lies to what that names."""
        behind_best = gather(self.logits, places) - self.peaks.unsqueeze(1)
        fit = units.DETECTOR_LOGIT(behind_best).clamp_min(WORST_FIT)
        real = (self.logits[:, :, :1, :1] > UNUSED).float()
        typical = (self.cosines * real).sum(dim=1, keepdim=True) / real.sum(dim=1, keepdim=True)
        likeness = units.COSINE(gather(self.cosines, places) - typical)

        logits, landmarks = self.logits[..., PAIR].mT.topk(
            torch.sym_min(LANDMARKS, self.xyxy.shape[1])
        )
        own, other = (
            gather(self.xyxy, places)[:, :, None, None],
            gather(self.xyxy, landmarks)[:, None],
        )
        shared = boxes.intersection(own, other)
        holds, within = (shared / boxes.area(b).clamp_min(boxes.TINY_AREA) for b in (other, own))
        offset = units.OFFSET(boxes.xyxy_to_cxcywh(own) - boxes.xyxy_to_cxcywh(other))[..., :2]
        relations = [holds, within, boxes.iou(own, other), offset.norm(dim=-1), *offset.unbind(-1)]
        shares = logits.softmax(dim=-1).unsqueeze(1)
        expected = [(each * shares).sum(dim=-1) for each in relations]
        holds_any = (holds * shares / shares[..., :1]).amax(dim=-1)
        return torch.cat([fit, likeness, torch.stack([*expected, holds_any], dim=-1)], dim=-1)


def pool_places(prior: Tensor, groups: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The best patches [B, K] and their priors. Of each of the `groups` [B, N], only one."""
    if groups is not None:
        best = torch.full_like(prior, UNUSED).scatter_reduce(1, groups, prior, "amax")
        prior = prior.masked_fill(prior < best.gather(1, groups), UNUSED)
    places = topk(prior, POOL_SIZE)
    return places, gather(prior, places)
