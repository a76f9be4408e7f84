"""A trained model, ready to use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from .. import storage
from ..config import ModelConfig
from ..errors import ModelError, first_line
from ..host import Encoded, Host, ImageSizeError
from ..inputs import Picture
from ..ops.precision import resolve_precision
from ..preprocessing import Preprocessor
from ..storage.saved_code import check_same_code, hosts_own, import_storage, warn_of_edits
from .answering import Answerer, Asked
from .findings import Finding
from .inference import Answers, Request, answer
from .recent import RECENT_PICTURES, Seen
from .untrained import build_untrained, is_untrained, untrained_config


class Grounder(Answerer):
    """Finds the box that a phrase refers to."""

    def __init__(
        self,
        host: Host,
        tokenizer: PreTrainedTokenizerBase,
        precision: str = "auto",
        training: dict[str, Any] | None = None,
        recent_pictures: int = RECENT_PICTURES,
    ) -> None:
        self.training = training or {}  # its settings, its shards' hash and the pictures it saw
        # The code that a model carries may be from before any host detected classes.
        classes, limit = vars(host).get("class_names", ()), host.config.max_text_tokens
        super().__init__(self.training, classes, limit, host.learns_matches, recent_pictures)
        self.host = host.eval()
        self.preprocessor = _preprocessor(host, tokenizer)
        self.precision = resolve_precision(precision, next(host.parameters()).device)

    @classmethod
    def from_pretrained(
        cls,
        name: str | Path,
        *,
        device: str | torch.device | None = None,
        precision: str = "auto",
        image_size: int | None = None,
        r: int | None = None,
        trust_remote_code: bool = False,
    ) -> "Grounder":
        """Load a saved model from a folder or by its hub name, onto the GPU if there is one.

        The name "untrained" gives the preset `small` before any training, which needs no labels.
        `precision`, `image_size` and `r` trade accuracy for speed. A model with a user's own host
        carries its code, which runs only with `trust_remote_code`.
        """
        if image_size is not None and not 16 <= image_size <= 4096:
            raise ModelError(f"image_size is {image_size}, but must be from 16 to 4096")
        if r is not None and r < 0:
            raise ModelError(f"r is {r}, but must be 0 or more")
        device = _usable(device or ("cuda" if torch.cuda.is_available() else "cpu"))

        def traded(config: ModelConfig) -> ModelConfig:
            tob = config.tob if r is None else config.tob.model_copy(update={"r": r})
            return config.replace(image_size=image_size or config.image_size, tob=tob)

        try:
            if is_untrained(name):
                (host, tokenizer), training = build_untrained(traded(untrained_config())), {}
            else:
                folder = storage.locate(name)
                host, tokenizer = _load(folder, traded, trust_remote_code)
                training = storage.read_training(folder)
        except ImageSizeError as error:  # the caller's, since the saved one was trained with
            raise ModelError(str(error).removeprefix("model.")) from None
        return cls(host.to(device), tokenizer, precision, training)

    def save_pretrained(self, folder: str | Path) -> None:
        # A host from a model's own code is saved by that code.
        writer = hosts_own(self.host, "storage") or storage
        writer.save_model(Path(folder), self.host, self.preprocessor.tokenizer, self.training)

    def passes(self, asked: Iterable[Asked]) -> Iterator[Answers[tuple[int, Seen]]]:
        """The host's own output. Each request's tag is its picture's number, and that picture."""
        waiting: WeakValueDictionary[int, Seen] = WeakValueDictionary()
        device = next(self.host.parameters()).device

        def requests() -> Iterator[Request[tuple[int, Seen]]]:
            for number, (seen, phrases) in enumerate(asked):
                waiting[id(seen.prepared)] = seen
                yield Request(seen.prepared, phrases, (number, seen))

        def encode(pictures: Sequence[Picture]) -> list[Encoded]:
            own = [waiting[id(picture)] for picture in pictures]
            if new := [seen for seen in own if seen.features is None]:
                encoded = self.host.encode_pictures([seen.prepared.to(device) for seen in new])
                for seen, features in zip(new, encoded, strict=True):
                    # Copies, since a view would keep its whole batch alive.
                    seen.features = {name: each.clone() for name, each in features.items()}
            return [seen.features for seen in own]

        return answer(self.host, self.preprocessor, requests(), self.precision, encode)

    def _prepare(self, rgb: np.ndarray) -> Picture:
        return self.preprocessor.picture(rgb)

    def _find(self, asked: Iterable[Asked]) -> Iterator[tuple[int, int, Finding]]:
        for answers in self.passes(asked):
            sizes = [request.tag[1].size for request, _ in answers.rows]
            findings = answers.findings(sizes, self.calibration.classes.reading)
            for (request, phrase), finding in zip(answers.rows, findings, strict=True):
                yield request.tag[0], phrase, finding

    def _truncated(self, phrases: Sequence[str]) -> list[bool]:
        return self.preprocessor.truncated(phrases)


def _load(
    folder: Path, change: Callable[[ModelConfig], ModelConfig], trust_remote_code: bool
) -> tuple[Host, PreTrainedTokenizerBase]:
    code = storage.read_header(folder).code
    if code and trust_remote_code:
        own = import_storage(folder)
        return own.load_model(folder, change(own.read_config(folder)))
    check_same_code(folder, code)
    host, tokenizer = storage.load_model(folder, change(storage.read_config(folder)))
    warn_of_edits(folder, host, code)
    return host, tokenizer


def _preprocessor(host: Host, tokenizer: PreTrainedTokenizerBase) -> Preprocessor:
    """A model's own code reads its pictures too. The first to be carried had no part for that."""
    if own := hosts_own(host, "preprocessing"):
        return own.Preprocessor(host.config, host.patch, tokenizer)
    shared = host.config.model_dump(include=set(ModelConfig.model_fields))
    return Preprocessor(ModelConfig.model_validate(shared), host.patch, tokenizer)


def _usable(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises all three
        reason = first_line(error)
        raise ModelError(f"device {device} cannot be used: {reason}") from None
