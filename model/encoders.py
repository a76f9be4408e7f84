"""Supplies a host's transformers encoders and tokenizer: by name, or from a saved model."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from string import ascii_lowercase, digits

import torch
from transformers import (
    AutoConfig,
    AutoModel,
    AutoTokenizer,
    BertTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import logging

from .config import ModelConfig
from .errors import ModelError

SCRATCH = "scratch:"
SCRATCH_FOLDER = Path(__file__).parent / "scratch"
SCRATCH_WORDS = 5000


def is_pretrained(name: str) -> bool:
    return not name.startswith(SCRATCH)


class Encoders:
    """Builds `vision_encoder` and `text_encoder`, the roles that a config names.

    `saved` is a saved model's folder to take them from. Without it, a `scratch:` text
    encoder gets its vocabulary from `phrases`.
    """

    def __init__(
        self, config: ModelConfig, saved: Path | None = None, phrases: Iterable[str] = ()
    ) -> None:
        self.config, self.saved = config, saved
        self.tokenizer: PreTrainedTokenizerBase
        if saved or is_pretrained(config.text_encoder):
            source = str(saved or config.text_encoder)
            with _loading("text_encoder", source):
                # A saved model's own config.json is not one of transformers'.
                text_config = AutoConfig.from_pretrained(self._source("text_encoder"))
                self.tokenizer = AutoTokenizer.from_pretrained(source, config=text_config)
        else:
            self.tokenizer = _word_tokenizer(phrases)

    def load(self, role: str) -> PreTrainedModel:
        source = self._source(role)
        if not is_pretrained(source):
            return self._from_scratch(role, source.removeprefix(SCRATCH))
        with _loading(role, source):
            encoder, report = AutoModel.from_pretrained(
                source, dtype=torch.float32, weights_only=True, output_loading_info=True
            )
        # No host reads the pooler, and many checkpoints lack it.
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise ModelError(f"model.{role}: {source} lacks weights, such as {missing[0]}")
        # The loader maps the file; a private copy is aligned like any other tensor, which
        # keeps a resumed run's arithmetic the same, and outlives the file.
        for weight in encoder.parameters():
            weight.data = weight.data.clone()
        return encoder

    def _source(self, role: str) -> str:
        return str(self.saved / role) if self.saved else getattr(self.config, role)

    def _from_scratch(self, role: str, name: str) -> PreTrainedModel:
        names = sorted(file.stem for file in SCRATCH_FOLDER.glob("*.json"))
        if name not in names:
            raise ModelError(f"model.{role}: after {SCRATCH} comes one of {', '.join(names)}")
        config = AutoConfig.for_model(**json.loads((SCRATCH_FOLDER / f"{name}.json").read_bytes()))
        if role == "text_encoder":
            config.vocab_size = len(self.tokenizer)
        return AutoModel.from_config(config)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide load reports, which `Encoders.load` checks itself, and bars for instant work."""
    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


@contextmanager
def _loading(role: str, source: str) -> Iterator[None]:
    try:
        with quiet_transformers():
            yield
    except Exception as error:  # the hub, JSON and safetensors each raise their own kinds
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"model.{role}: cannot load {source}: {reason}") from error


def _word_tokenizer(phrases: Iterable[str]) -> PreTrainedTokenizerBase:
    """BERT's tokenizer over the commonest training words; other words are spelt out."""
    backend = BertTokenizer().backend_tokenizer
    counts = Counter(
        word
        for phrase in phrases
        for word, _ in backend.pre_tokenizer.pre_tokenize_str(
            backend.normalizer.normalize_str(phrase)
        )
    )
    words = sorted(counts, key=lambda word: (-counts[word], word))[:SCRATCH_WORDS]
    letters = sorted({*ascii_lowercase, *digits, *"".join(words)})
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens = dict.fromkeys([*special, *letters, *(f"##{letter}" for letter in letters), *words])
    return BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
