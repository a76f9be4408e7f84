"""From pictures and phrases to predictions, whether torch or ONNX Runtime runs the network."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

from ..errors import ModelError
from .calibration import Answer, Calibration, Prediction
from .findings import Finding
from .phrases import check_phrase
from .pictures import PictureSource, open_picture
from .queries import QueryReader
from .recent import RecentPictures, Seen
from .selecting import select
from .tiles import FAR_LARGER, PICTURE_SIDE, USUAL_SIDE, check_tiles, in_tiles, names_a_kind

Asked = tuple[Seen, Sequence[str]]


class LargePictureWarning(UserWarning):
    """Things may have been missed, which tiles would find."""


class Answerer(ABC):
    def __init__(
        self,
        training: Mapping[str, Any],
        class_names: Sequence[Sequence[str]],
        max_text_tokens: int,
        learns_matches: bool,
        recent_pictures: int,
    ) -> None:
        self.calibration = Calibration.from_record(training)
        self.picture_side: int = training.get(PICTURE_SIDE, USUAL_SIDE)
        self.queries = QueryReader(class_names)
        self.max_text_tokens, self.learns_matches = max_text_tokens, learns_matches
        self._recent = RecentPictures(recent_pictures)

    @abstractmethod
    def _prepare(self, rgb: np.ndarray) -> Any:
        """`Seen.prepared`, from a uint8 [height, width, 3] array."""

    @abstractmethod
    def _find(self, asked: Iterable[Asked]) -> Iterator[tuple[int, int, Finding]]:
        """Each finding, in any order, after its picture's number and its phrase's."""

    @abstractmethod
    def _truncated(self, phrases: Sequence[str]) -> list[bool]: ...

    @overload
    def predict(
        self, image: PictureSource, phrases: str | Sequence[str], *, tiles: bool | int = False
    ) -> list[Prediction]: ...

    @overload
    def predict(
        self,
        image: list[Any],
        phrases: str | Sequence[str | Sequence[str]],
        *,
        tiles: bool | int = False,
    ) -> list[list[Prediction]]: ...

    def predict(self, image: Any, phrases: Any, *, tiles: bool | int = False) -> Any:
        """One prediction for each phrase, always in a list.

        Given a list of pictures, `phrases` holds a phrase or a list of them for each (or is one
        phrase for all), and the result holds a list for each. `tiles` looks for class names in
        tiles with that side in pixels, or if True, of the size of the training pictures.
        """
        is_list = isinstance(image, list | tuple)
        images = image if is_list else [image]
        phrases = [phrases] * len(images) if isinstance(phrases, str) or not is_list else phrases
        texts = [[each] if isinstance(each, str) else list(each) for each in phrases]
        if len(texts) != len(images):
            raise ModelError(
                f"{len(images)} pictures need as many phrases or lists of them, not {len(texts)}"
            )
        self.check([text for each in texts for text in each], tiles)
        if tiles:
            side = self.picture_side if tiles is True else tiles
            found = [
                in_tiles(self._predict_tile, open_picture(source), own, side) if own else []
                for source, own in zip(images, texts, strict=True)
            ]
        else:
            found, sizes = self._predict(images, texts)
            self._suggest_tiles(found, sizes)
        if cut := sum(each.truncated for own in found for each in own):
            warnings.warn(
                f"{cut} phrase(s) truncated to {self.max_text_tokens} tokens", stacklevel=2
            )
        return found if is_list else found[0]

    def check(self, phrases: Sequence[str], tiles: bool | int = False) -> None:
        """Refuse what `predict` would refuse on any picture."""
        for phrase in phrases:
            check_phrase(phrase)
        if tiles:
            check_tiles(tiles, phrases, self.queries, self.learns_matches)

    def conclude(
        self, text: str, finding: Finding, calibration: Calibration | None = None
    ) -> Answer:
        """A phrase about the labels' classes is answered from the detected objects."""
        calibration = calibration or self.calibration
        if finding.objects and (queries := self.queries(text)):
            return select(queries, finding, calibration.classes)
        return calibration.answer(finding)

    def see(self, source: PictureSource) -> Seen:
        return self._recent.see(source, self._prepare)

    def _predict(
        self, images: Sequence[PictureSource], texts: Sequence[Sequence[str]]
    ) -> tuple[list[list[Prediction]], dict[int, tuple[int, int]]]:
        """Also the size of each picture that was asked anything."""
        numbers, sizes = [n for n, own in enumerate(texts) if own], {}
        cuts = [self._truncated(own) for own in texts]

        def asked() -> Iterator[Asked]:
            for n in numbers:
                seen = self.see(images[n])
                sizes[n] = seen.size
                yield seen, texts[n]

        found = {}
        for place, phrase, finding in self._find(asked()):
            n = numbers[place]
            box, score, matches = self.conclude(texts[n][phrase], finding)
            found[n, phrase] = Prediction(texts[n][phrase], box, cuts[n][phrase], score, matches)
        return [[found[n, each] for each in range(len(own))] for n, own in enumerate(texts)], sizes

    def _predict_tile(self, rgb: np.ndarray, texts: Sequence[str]) -> list[Prediction]:
        return self._predict([rgb], [texts])[0][0]

    def _suggest_tiles(
        self, found: Sequence[Sequence[Prediction]], sizes: Mapping[int, tuple[int, int]]
    ) -> None:
        for n, (width, height) in sizes.items():
            is_large = (
                self.learns_matches and width * height > (FAR_LARGER * self.picture_side) ** 2
            )
            # A class has any number of objects, so one match says nothing of the others.
            if is_large and any(
                names_a_kind(each.text, self.queries)
                and (self.queries(each.text) or not each.matches)
                for each in found[n]
            ):
                message = (
                    f"a picture of {width} x {height} is far larger than those that the model "
                    "knows, so it may miss small things. To look in tiles, pass --tiles to "
                    "`tobvg predict`, or tiles=True in Python."
                )
                warnings.warn(message, LargePictureWarning, stacklevel=3)
