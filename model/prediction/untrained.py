"""`small` before any training: frozen OWL-ViT, and a few English words of place and size."""

from pathlib import Path

import torch
from transformers import PreTrainedTokenizerBase

from ..config import ModelConfig
from ..encoders import Encoders
from ..host import Host, build_host
from ..schema import FullModelConfig

UNTRAINED = "untrained"  # stands where a saved model's folder would
DETECTOR = "google/owlvit-base-patch32"


def is_untrained(name: str | Path) -> bool:
    return name == UNTRAINED and not Path(name).is_dir()


def untrained_config() -> ModelConfig:
    """What is left of the preset `small` when nothing is learned."""
    return FullModelConfig.model_validate(
        {
            "decoder": "detector",
            "vision_encoder": DETECTOR,
            "text_encoder": DETECTOR,
            "image_size": 768,
            "padding": "area",
            "resample": "bicubic",
            "max_text_tokens": 16,
            "frozen_vision_layers": 12,
            "frozen_text": True,
            "width": 96,
            "stages": 3,
            "tob": {"enabled": False},
        }
    )


def build_untrained(config: ModelConfig) -> tuple[Host, PreTrainedTokenizerBase]:
    encoders = Encoders(config)
    # No answer depends on the weights that are drawn, and the caller's seed is left as it was.
    with torch.random.fork_rng(devices=[]):
        host = build_host(config, encoders)
    host.prepare_untrained()
    return host, encoders.tokenizer
