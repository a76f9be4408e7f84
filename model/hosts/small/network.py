"""The steps from the detector's output to an answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedTokenizerBase

from ... import boxes
from ...encoders import Encoders, find_family
from ...errors import ModelError
from ...host import (
    BoxLoss,
    Encoded,
    HostOutput,
    Matches,
    Merge,
    Plans,
    Stacked,
    TrueObjects,
    as_patches,
)
from ...inputs import Batch, Patches, Picture
from ...ops.tensors import pad_rows, standardised, without_autocast
from ...parts.stream import TokenStream, blurring_modules, check_depth
from ...parts.text import load_text_encoder
from ...parts.trunk import Trunk, TrunkHost, build_trunk
from ...prediction.objects import DETECTIONS
from ...shared import name_key, name_words
from ..settings import SmallSettings
from . import losses
from .answers import Answer, answer, around_matches
from .choices import UNUSED, Choices, box_voting, gather, topk
from .class_loss import picture_loss
from .classes import Candidates, ClassHead
from .detector import DetectionHeads, class_logits
from .layout import WORD_CLASSES, first_preferences, word_classes
from .pool import Detections, pool_places
from .ranker import Pool, Ranker, Words, untrained_logits
from .refiner import Refiner, jitter
from .regressor import GridFeatures, Regressor
from .router import FAINTEST_LOGIT, Route, Router
from .spans import PREFIX, WORD, SpanReader

Grid = tuple[int, int]  # rows and columns
REGRESSED_CHOICES = 96
REFINER_WEIGHT = 4.0  # its four edges count as one box term each
SEVERAL_WEIGHT = 5.0  # phrases with several boxes are few, and they alone teach further matches
SMALLEST_CHANCE = 1e-4
UNLIKELY = 0.02  # the least weight that the detector alone gives a patch
BALANCE = 2.0  # ToB's weights count inside and outside alike, and a box covers about an eighth


@dataclass(frozen=True, kw_only=True)
class SmallOutput(HostOutput):
    """With what the losses read."""

    ranked: Choices
    regressed: Choices  # one for each token
    shortlist: Choices  # the best of those
    route: Route
    phrase: Tensor  # [B, T]
    pixels: tuple[Tensor, Tensor]  # as the refiner takes them
    owners: list[int]
    candidates: Sequence[Candidates] = ()  # the class head's for each picture, in training


class Reading(NamedTuple):
    """What both experts start from."""

    found: Detections
    shift_scale: Tensor  # [B, N, 2], the detector's own
    words: Words
    phrase: Tensor  # [B, T]
    untrained_box: Tensor
    painted: Tensor  # [B, N], the untrained model's logit that a patch lies on the thing
    stream: TokenStream  # after ToB
    cell: Tensor  # [B, 2], a patch's size as fractions of the canvas


class Small(TrunkHost):
    word_classes: Tensor
    preferences: Tensor

    def __init__(self, config: SmallSettings, encoders: Encoders) -> None:
        super().__init__(config, _frozen_trunk(config, encoders))
        self.text_encoder = load_text_encoder(config, encoders)
        visual, text = self.trunk.width, self.text_encoder.config.hidden_size
        depth, levels = self.trunk.depth, config.fusion_layers
        self.levels = [depth * n // levels for n in range(1, levels + 1)]
        self.trunk.attach(self.levels, text)
        self.heads = DetectionHeads(encoders, visual, text)
        self.spans = SpanReader()
        # Buffers, so that a saved model keeps the words and weights that it was trained with.
        vocabulary = self.text_encoder.config.vocab_size
        self.register_buffer("word_classes", word_classes(encoders.tokenizer, vocabulary))
        self.register_buffer("preferences", first_preferences())

        self.grid = GridFeatures(config, levels * visual)
        self.blurring: Any = blurring_modules(config, depth, config.width, text)
        self.ranker = Ranker(visual, text, config.dropout)
        self.regressor, self.refiner = Regressor(config.width, text), Refiner(text)
        self.router = Router(text)
        self.dropout = nn.Dropout(config.dropout)
        self.class_head: ClassHead | None = None

    def detect_classes(
        self, classes: Sequence[Sequence[str]], tokenizer: PreTrainedTokenizerBase
    ) -> None:
        old, known = (
            self.class_head,
            {name_key(name): n for n, names in enumerate(self.class_names) for name in names},
        )
        self.class_names, self.class_head = classes, None
        if not classes:
            return
        texts = [" ".join(name_words(names[0])) for names in classes]
        limit = {"truncation": True, "max_length": self.config.max_text_tokens}
        ids = [torch.tensor([each]) for each in tokenizer(texts, **limit).input_ids]
        alone = ((each, torch.ones_like(each, dtype=torch.bool)) for each in ids)
        spans = torch.stack(
            [self.spans(self.text_encoder, *each)[0][0, -1, PREFIX] for each in alone]
        )
        width = len(self.levels) * self.trunk.width
        self.class_head = ClassHead(
            self.heads.queries(spans), width, self.patch, self.config.dropout
        )
        if old:
            keys = enumerate(name_key(names[0]) for names in classes)
            self.class_head.inherit(old, {n: known[key] for n, key in keys if key in known})

    def encode_pictures(
        self, pictures: Sequence[Picture], plans: Plans | None = None
    ) -> list[Encoded]:
        patches = as_patches(pictures, self.config, self.patch)
        layers = self.trunk.encode(patches, plans).tensors
        *earlier, last = (layers[f"layer{number}"] for number in self.levels)
        detected = self.heads(self.trunk.normalise(last), patches.layout)
        levels = [
            *(standardised(each[:, 1:].float()) for each in earlier),
            detected.pop("features"),
        ]
        tensors = {**detected, "levels": torch.cat(levels, dim=-1), "pixels": patches.pixels}
        if not patches.layout.ragged:
            return list(Stacked(tensors))
        counts = (math.prod(frame.grid(self.patch)) for frame in patches.frames)
        return [{k: v[n, :count] for k, v in tensors.items()} for n, count in enumerate(counts)]

    def read_picture(self, patches: Patches) -> Encoded:
        """With a class head, it also holds the `DETECTIONS`."""
        (entry,) = self.encode_pictures(patches)
        grid = patches.layout.rows.shape[0], patches.layout.columns.shape[0]
        with without_autocast(patches.pixels.device):
            found = _detections(self.class_head(entry, *grid)) if self.class_head else {}
            return self._survey([entry], [grid]) | found

    def read_phrases(self, batch: Batch, picture: Encoded) -> HostOutput:
        """Its `detections` are left out, since the caller has them in `picture`."""
        with without_autocast(batch.token_ids.device):
            return self._ground(batch, picture, None)

    def picture_parameters(self) -> list[nn.Parameter]:
        last_norm = self.trunk.get_submodule("vision_encoder.vision_model.post_layernorm")
        return [*super().picture_parameters(), *last_norm.parameters(), *self.heads.parameters()]

    def ground(
        self, batch: Batch, encoded: Sequence[Encoded], plans: Plans | None = None
    ) -> HostOutput:
        # Half precision would place a box only to the nearest few pixels.
        with without_autocast(batch.token_ids.device):
            grids = [picture.frame.grid(self.patch) for picture in batch.pictures]
            output = self._ground(batch, self._survey(encoded, grids), plans)
            candidates, detections = self._detect(batch.owners, encoded, grids)
        return replace(output, candidates=candidates, detections=detections)

    def replayed_attention(
        self, batch: Batch, encoded: Sequence[Encoded] | None, replay: Sequence[Merge]
    ) -> Tensor:
        encoded, plans = self._encoded_and_plans(batch, encoded, replay)
        grids = [picture.frame.grid(self.patch) for picture in batch.pictures]
        with without_autocast(batch.token_ids.device):
            return self._regress(self._read(batch, self._survey(encoded, grids), plans)).logits[
                None, :, None
            ]

    def prepare_untrained(self) -> None:
        self.ranker.offer_no_groups()

    def _survey(self, encoded: Sequence[Encoded], grids: Sequence[Grid]) -> Encoded:
        """All that the phrases read of the pictures, as [P, N, ...]."""
        names = ("boxes", "classes", "shift_scale", "pixels")
        levels = [entry["levels"].float() for entry in encoded]
        return {name: pad_rows([entry[name] for entry in encoded]) for name in names} | {
            "features": pad_rows([each[:, -self.trunk.width :] for each in levels]),
            "grid": self.grid(levels, grids),
        }

    def _read(self, batch: Batch, pictures: Encoded, plans: Plans | None) -> Reading:
        stream = TokenStream(batch.layout, batch.owner_index, 0, plans)

        def for_each_phrase(name: str) -> Tensor:
            return stream.by_row(pictures[name]).float()

        spans, real = self.spans(self.text_encoder, batch.token_ids, batch.token_valid)
        shift_scale = for_each_phrase("shift_scale")
        cosines = for_each_phrase("classes") @ self.heads.queries(spans).flatten(1, 2).mT
        logits = class_logits(cosines, shift_scale)
        logits = logits.masked_fill(~stream.coverage.valid.unsqueeze(-1), UNUSED)
        cosines, logits = (each.unflatten(2, spans.shape[1:3]) for each in (cosines, logits))
        found = Detections.of(for_each_phrase("boxes"), cosines, logits, real)
        words, phrase = self._words(batch, spans, real)
        untrained_box, painted = self._untrained(found, words, stream)

        stream.advance(for_each_phrase("grid"))
        for layer, module in self.blurring.items():
            text = self.dropout(standardised(spans[:, :, PREFIX]))
            stream.blur(int(layer), module, text, real, prior=painted)
        cell = 1 / stream.by_row(batch.layout.grids).flip(-1)
        return Reading(found, shift_scale, words, phrase, untrained_box, painted, stream, cell)

    def _regress(self, read: Reading) -> Choices:
        level = read.stream.level
        tokens = level.gated(level.patches)
        return self.regressor(tokens, level.coverage, read.phrase, read.painted, read.cell)

    def _ground(self, batch: Batch, pictures: Encoded, plans: Plans | None) -> SmallOutput:
        read = self._read(batch, pictures, plans)
        found, shift_scale, words, phrase, untrained_box, _, stream, _ = read
        owners, level = batch.owner_index.unsqueeze(1), stream.level

        # A merged token offers only the best of its patches' boxes.
        places, prior = pool_places(found.prior, level.coverage.patch_tokens)
        pool = Pool(
            places, prior, pictures["features"][owners, places], gather(shift_scale, places)
        )
        ranked, summary = self.ranker(found, pool, words, self.preferences)
        regressed = self._regress(read)
        shortlist = regressed.at(topk(regressed.logits, REGRESSED_CHOICES))
        route = self.router(found, words, self.dropout(phrase), summary, ranked, shortlist)

        if self.class_head and not self.training:
            # Class names teach the router nothing about other things.
            present = found.whole_phrase.amax(dim=1) - FAINTEST_LOGIT
            route = replace(route, present=present, detectable=torch.ones_like(present))

        pixels = (
            pictures["pixels"],
            torch.cat([owners, stream.by_row(batch.layout.grids).flip(-1)], 1),
        )
        final = answer(ranked, route.present, route.may_be_several)
        final = final.where(route.detectable > 0, self._regressed(shortlist, route, phrase, pixels))
        return SmallOutput(
            boxes.xyxy_to_cxcywh(final.xyxy.clamp(0, 1))[None],
            regressed.logits[None, :, None],
            level.coverage,
            stream.merges,
            confidence=(final.chance * route.present.detach().sigmoid()).logit(SMALLEST_CHANCE),
            matches=Matches(final.match_xyxy, final.match_logits),
            untrained_box=boxes.xyxy_to_cxcywh(untrained_box),
            ranked=ranked,
            regressed=regressed,
            shortlist=shortlist,
            route=route,
            phrase=phrase,
            pixels=pixels,
            owners=batch.owners,
        )

    def _detect(
        self, owners: list[int], encoded: Sequence[Encoded], grids: Sequence[Grid]
    ) -> tuple[list[Candidates], list[Encoded] | None]:
        """In training each picture's candidates, and otherwise each row's detections."""
        if not (head := self.class_head):
            return [], None
        if self.training:
            return [head(entry, *grid) for entry, grid in zip(encoded, grids, strict=True)], None
        for entry, grid in zip(encoded, grids, strict=True):
            if DETECTIONS[0] not in entry:  # a picture's phrases may come in several batches
                entry |= _detections(head(entry, *grid))
        each = [{name: entry[name] for name in DETECTIONS} for entry in encoded]
        return [], [each[owner] for owner in owners]

    def _words(self, batch: Batch, spans: Tensor, real: Tensor) -> tuple[Words, Tensor]:
        """Each word, and the whole phrase [B, T]."""
        ids = batch.token_ids[:, 1 : 1 + real.shape[1]]
        numbers = torch.arange(1, len(WORD_CLASSES) + 1, device=ids.device)
        classes = ((self.word_classes[ids] * real).unsqueeze(-1) == numbers).float()
        phrase = gather(spans[:, :, PREFIX], real.sum(dim=1) - 1)
        return Words(classes, standardised(spans[:, :, WORD])), standardised(phrase)

    @torch.no_grad()
    def _untrained(
        self, found: Detections, words: Words, stream: TokenStream
    ) -> tuple[Tensor, Tensor]:
        """The answer [B, 4] before any training, and its logit [B, N] that a patch lies in it."""
        places, prior = pool_places(found.prior)
        xyxy = gather(found.xyxy, places)
        logits = untrained_logits(xyxy, prior, words, self.preferences)
        inside = boxes.share_inside(stream.coverage.patch_boxes.unsqueeze(2), xyxy.unsqueeze(1))
        painted = (inside @ logits.softmax(dim=-1).unsqueeze(-1)).squeeze(-1)
        painted = UNLIKELY + (1 - 2 * UNLIKELY) * painted
        return box_voting(xyxy, logits)[0], painted.logit() + BALANCE

    @torch.no_grad()
    def _regressed(
        self, shortlist: Choices, route: Route, phrase: Tensor, pixels: tuple[Tensor, Tensor]
    ) -> Answer:
        found = answer(shortlist, route.present, route.may_be_several)
        first = found.match_xyxy[:, 0]
        if not self.training:  # no loss reads the answer
            first = self.refiner(*pixels, first, phrase)
        matches = torch.cat([first.unsqueeze(1), found.match_xyxy[:, 1:]], dim=1)
        found = replace(found, match_xyxy=matches)
        return replace(found, xyxy=around_matches(found))

    def box_loss(self, output: HostOutput, target_xyxy: Tensor, loss: BoxLoss) -> Tensor:
        assert isinstance(output, SmallOutput)
        return losses.choice_loss(output.ranked, target_xyxy)

    def class_loss(self, output: HostOutput, objects: Sequence[TrueObjects]) -> Tensor:
        assert isinstance(output, SmallOutput) and self.class_head
        pairs = zip(output.candidates, objects, strict=True)
        each = [picture_loss(*pair, self.class_head.queries) for pair in pairs]
        return torch.stack([each[owner] for owner in output.owners])

    def match_loss(
        self, output: HostOutput, boxes_xyxy: Tensor, valid: Tensor, loss: BoxLoss
    ) -> dict[str, Tensor]:
        assert isinstance(output, SmallOutput)
        truth, count, route = (boxes_xyxy, valid), valid.sum(dim=1), output.route
        one = gather(boxes_xyxy, (torch.rand_like(boxes_xyxy[..., 0]) * valid).argmax(dim=1))
        refined = self.refiner(*output.pixels, jitter(one), output.phrase)
        several = torch.where(count > 1, SEVERAL_WEIGHT, 1)
        where_present = {
            "regression": losses.regression_loss(output.regressed, output.coverage, *truth, loss),
            "refinement": REFINER_WEIGHT * losses.edge_error(refined, one),
            "several": losses.binary_loss(route.several, count > 1),
            "detectable": losses.coverage_loss(route.detectable, output.ranked, *truth),
            "ranked_members": losses.member_loss(output.ranked, *truth) * several,
        }
        return {name: each * (count > 0) for name, each in where_present.items()} | {
            "presence": losses.binary_loss(route.present, count > 0),
            "regressed_members": losses.member_loss(output.shortlist, *truth),
        }


def _detections(found: Candidates) -> Encoded:
    return dict(zip(DETECTIONS, (found.xyxy, found.logits, found.opinion), strict=True))


def _frozen_trunk(config: SmallSettings, encoders: Encoders) -> Trunk:
    """The detector's own layers, which its heads can read only if nothing has changed them."""
    instead = "; preset tob-voting is for few labels too, and takes that"
    for role in ("vision_encoder", "text_encoder"):
        if find_family(encoders.model_type(role), role) != "owlvit":
            raise ModelError(
                f"model.{role}: model.decoder: detector needs OWL-ViT, not "
                f"{getattr(config, role)}{instead}. See docs/reference/hosts.md"
            )
    unmerged = config.replace(tob=config.tob.model_copy(update={"enabled": False}))
    trunk = build_trunk(unmerged, encoders)
    check_depth("fusion_layers", config.fusion_layers, trunk.depth)
    layers = config.tob.layers if config.tob.enabled else [trunk.depth]
    for key, value, needed in (
        ("frozen_vision_layers", config.frozen_vision_layers, trunk.depth),
        ("frozen_text", config.frozen_text, True),
        ("tob.layers", layers, [trunk.depth]),
        ("rival.method", config.rival.method, "none"),
    ):
        if value != needed:
            wanted = str(needed).lower()
            raise ModelError(f"model.{key}: model.decoder: detector needs {wanted}{instead}")
    return trunk
