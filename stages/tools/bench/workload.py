"""The pictures and phrases that are timed, and the models that run on them."""

import io
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoConfig

from model.encoders import Encoders, is_pretrained
from model.host import build_host
from model.prediction.grounder import Grounder
from model.prediction.pictures import open_picture
from stages.common.params import PARAMS, flatten, read_yaml, validate
from stages.common.paths import CODE_ROOT
from stages.settings.full import Settings
from stages.tools.editing import nest, resolve

# Random models of the same shapes, for vision and for text.
STAND_INS = {
    "facebook/dinov2-base": ("scratch:dinov2-base", None),
    "google-bert/bert-base-uncased": (None, "scratch:bert-base"),
    "microsoft/resnet-50": ("scratch:resnet-50", None),
    "microsoft/resnet-101": ("scratch:resnet-101", None),
    "microsoft/swin-small-patch4-window7-224": ("scratch:swin-small", None),
    "openai/clip-vit-base-patch16": ("scratch:clip-vision-base", "scratch:clip-text-base"),
}
MADE_UP_PHRASES = ("left bus", "man in the red shirt", "second zebra from right", "front plate")
MADE_UP_COUNT = 7  # a RefCOCO picture's mean


@dataclass(frozen=True)
class Photo:
    jpeg: bytes
    phrases: list[str]

    def pixels(self) -> np.ndarray:
        return np.asarray(open_picture(self.jpeg))


def read_photos(shards: Path | None, count: int) -> tuple[list[Photo], str]:
    """The first pictures of the first val split, with all their phrases; and their origin."""
    if shards is None:
        coarse = np.random.default_rng(0).integers(0, 256, (count, 12, 16, 3), np.uint8)
        phrases = [MADE_UP_PHRASES[n % len(MADE_UP_PHRASES)] for n in range(MADE_UP_COUNT)]
        return [Photo(_jpeg(each), phrases) for each in coarse], "made-up 640 x 480 pictures"
    from pipeline.shards.manifest import TRAIN, read_manifest
    from pipeline.shards.stream import open_samples

    splits = sorted(read_manifest(shards)["splits"], key=lambda name: name != "refcoco-val")
    split = next((name for name in splits if name.endswith("-val")), TRAIN)
    return [
        Photo(jpeg, [sentence["text"] for ref in sample["refs"] for sentence in ref["sentences"]])
        for jpeg, sample in islice(open_samples(shards, split), count)
    ], split


def _jpeg(coarse: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(coarse).resize((640, 480), Image.Resampling.BICUBIC).save(file, "JPEG")
    return file.getvalue()


@dataclass(frozen=True)
class Subject:
    """A preset, with weights that can be had here."""

    values: dict[str, Any]
    device: torch.device
    precision: str

    @classmethod
    def of(
        cls, presets: list[str], device: torch.device, precision: str, random_weights: bool
    ) -> "Subject":
        values = resolve(flatten(read_yaml(CODE_ROOT / PARAMS)), ["demo", *presets])
        values |= {"train.accumulation": 1, "train.compile": False}
        for place, key in enumerate(("model.vision_encoder", "model.text_encoder")):
            name = values[key]
            if name in STAND_INS and (random_weights or not _can_be_had(name)):
                values[key] = STAND_INS[name][place]
        return cls(values, device, precision)

    @property
    def random_encoders(self) -> list[str]:
        names = (self.values["model.vision_encoder"], self.values["model.text_encoder"])
        return [name for name in names if not is_pretrained(name)]

    def settings(self, changes: dict[str, Any] | None = None) -> Settings:
        return validate(Settings, nest(self.values | (changes or {})))

    def encoders(self, changes: dict[str, Any] | None = None) -> Encoders:
        config = self.settings(changes).architecture()
        torch.manual_seed(0)
        return Encoders(config, phrases=MADE_UP_PHRASES)

    def grounder(self, changes: dict[str, Any] | None = None, precision: str = "") -> Grounder:
        encoders = self.encoders(changes)
        host = build_host(encoders.config, encoders).to(self.device)
        # It remembers no picture, because each timed round repeats the same ones.
        return Grounder(host, encoders.tokenizer, precision or self.precision, recent_pictures=0)


def _can_be_had(name: str) -> bool:
    try:
        AutoConfig.from_pretrained(name)
    except OSError:
        print(f"{name} cannot be had, so it gets random weights.", file=sys.stderr)
        return False
    return True
