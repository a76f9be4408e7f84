"""An exported model, ready to use."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from ..errors import ModelError, first_line
from ..frames import Frame
from ..prediction.answering import Answerer, Asked
from ..prediction.findings import Finding, read_finding
from ..prediction.objects import DETECTIONS, distinct_objects
from ..prediction.recent import RECENT_PICTURES
from . import contents
from .runtime import Arrays, Graph


class OnnxGrounder(Answerer):
    """It has `Grounder`'s `predict`. `providers` are ONNX Runtime's, such as its CUDA provider."""

    def __init__(
        self, folder: str | Path, providers: Sequence[str] = ("CPUExecutionProvider",)
    ) -> None:
        folder = Path(folder)
        try:
            about = contents.Description.model_validate_json(
                (folder / contents.DESCRIPTION).read_bytes()
            )
            self._tokenizer = read_tokenizer(folder)
            # Packing float weights slows the start, and pays only in a run over few tokens.
            self._picture = Graph(folder / contents.PICTURE_GRAPH, providers, packed=about.int8)
            self._phrase = Graph(folder / contents.PHRASE_GRAPH, providers, packed=True)
        except Exception as error:  # ONNX Runtime and tokenizers raise bare exceptions
            raise ModelError(f"cannot load the bundle in {folder}: {first_line(error)}") from None
        self._about, limit = about, about.model.max_text_tokens
        super().__init__(
            about.training, about.classes, limit, about.learns_matches, RECENT_PICTURES
        )

    def _prepare(self, rgb: np.ndarray) -> tuple[Frame, Arrays]:
        return contents.picture_inputs(rgb, self._about)

    def _find(self, asked: Iterable[Asked]) -> Iterator[tuple[int, int, Finding]]:
        for number, (seen, phrases) in enumerate(asked):
            frame, inputs = seen.prepared
            seen.features = seen.features or self._encode(inputs)
            features, objects = seen.features
            for place, phrase in enumerate(phrases):
                tokens = contents.phrase_inputs(self._tokenizer.encode(phrase))
                outputs = self._phrase(inputs | features | tokens)
                row = {name: each[0].astype(float) for name, each in outputs.items()}
                yield number, place, read_finding(row, objects, frame, seen.size)

    def _encode(self, inputs: Arrays) -> tuple[Arrays, np.ndarray | None]:
        features = self._picture(inputs)
        if not self._about.classes:
            return features, None
        detections = {name: features.pop(name).astype(float) for name in DETECTIONS}
        return features, distinct_objects(detections, self.calibration.classes.reading)

    def _truncated(self, phrases: Sequence[str]) -> list[bool]:
        return [bool(self._tokenizer.encode(phrase).overflowing) for phrase in phrases]


def read_tokenizer(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / contents.TOKENIZER))
    tokenizer.encode_special_tokens = True  # a phrase that says "[SEP]" is still only text
    return tokenizer
