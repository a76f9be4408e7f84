"""A host's text encoder."""

from collections.abc import Callable
from typing import Any

import torch

from ..components import FAMILIES
from ..config import ModelConfig
from ..encoders import Encoders, find_family
from ..errors import ModelError
from ..inputs import Batch


def load_text_encoder(config: ModelConfig, encoders: Encoders, **options: Any) -> Any:
    """Given `options` for `Encoders.load`, the host chooses the class; else its family may."""
    family = None if options else find_family(encoders.model_type("text_encoder"), "text_encoder")
    encoder = (
        FAMILIES.load(family).load_text(encoders)
        if family
        else encoders.load("text_encoder", **options)
    )
    reads_text = encoder.main_input_name == "input_ids" and hasattr(encoder.config, "hidden_size")
    if not reads_text or getattr(encoder.config, "is_encoder_decoder", False):
        raise ModelError(
            f"model.text_encoder: {config.text_encoder} is a {encoder.config.model_type} model, "
            "and not a text encoder such as BERT"
        )
    longest = getattr(encoder.config, "max_position_embeddings", config.max_text_tokens)
    if config.max_text_tokens > longest:
        raise ModelError(f"model.max_text_tokens: {config.text_encoder} reads at most {longest}")
    if config.frozen_text:
        encoder.requires_grad_(False)
    # A weight that gets no gradient would stall a run on several processes.
    if (pooler := getattr(encoder, "pooler", None)) is not None:
        pooler.requires_grad_(False)
    return encoder


def read_text(encoder: Any, batch: Batch, **options: Any) -> Any:
    """The encoder's output for the batch's phrases."""
    return _reader(encoder.config.model_type)(encoder, batch, **options)


@torch.compiler.assume_constant_result  # it looks through a folder
def _reader(model_type: str) -> Callable[..., Any]:
    family = find_family(model_type, "text_encoder")
    return FAMILIES.load(family).read_text if family else _read_masked


def _read_masked(encoder: Any, batch: Batch, **options: Any) -> Any:
    mask = batch.token_valid
    if encoder.config.model_type == "bert":
        # From a flat mask, transformers would wait on the device to see if it can drop it.
        mask = mask[:, None, None]
    return encoder(batch.token_ids, attention_mask=mask, **options)
