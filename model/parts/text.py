"""A host's text encoder."""

from typing import Any

from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPooling

from ..components import FAMILIES
from ..config import ModelConfig
from ..encoders import Encoders, find_family
from ..errors import ModelError
from ..inputs import Batch
from ..ops.tensors import drop
from .attention import as_bias, attend, by_head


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
    if family := find_family(encoder.config.model_type, "text_encoder"):
        encoder.family_reader = FAMILIES.load(family).read_text  # a graph cannot look in a folder
    return encoder


def read_text(encoder: Any, batch: Batch, **options: Any) -> Any:
    """The encoder's output for the batch's phrases."""
    return getattr(encoder, "family_reader", _read_masked)(encoder, batch, **options)


def _read_masked(encoder: Any, batch: Batch, **options: Any) -> Any:
    if encoder.config.model_type == "bert" and not encoder.config.is_decoder:
        return _read_bert(encoder, batch, **options)
    return encoder(batch.token_ids, attention_mask=batch.token_valid, **options)


def _read_bert(encoder: Any, batch: Batch, **options: Any) -> Any:
    """As transformers does, in fewer operations. A test holds it to the library's output."""
    if options:  # From a flat mask, transformers would wait on the device to see if it can drop it.
        return encoder(batch.token_ids, attention_mask=batch.token_valid[:, None, None], **options)
    tokens = encoder.embeddings(batch.token_ids)
    bias, heads = as_bias(batch.token_valid, tokens), encoder.config.num_attention_heads

    def added(output: Any, update: Tensor) -> Tensor:
        return output.LayerNorm(drop(output.dense(update), output.dropout) + tokens)

    for layer in encoder.encoder.layer:
        own = layer.attention.self
        query, key, value = by_head((own.query, own.key, own.value), tokens, heads, tokens.is_cpu)
        tokens = added(layer.attention.output, attend(query, key, value, bias, own.dropout))
        tokens = added(layer.output, layer.intermediate(tokens))
    return BaseModelOutputWithPooling(tokens, encoder.pooler and encoder.pooler(tokens))
