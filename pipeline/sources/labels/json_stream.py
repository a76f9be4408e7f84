"""Read a large JSON object a piece at a time. Unlike ijson, this takes NaN, which Python writes."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

from .documents import CHUNK_CHARACTERS

_DECODER = json.JSONDecoder()
_MARK = re.compile(r"[ \t\r\n]*([^ \t\r\n])")


class JsonStream:
    """Any method raises ValueError for a text that is not what it expects."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0

    def keys(self) -> Iterator[str]:
        """Of the object that is the whole text. Take each one's `value` or `items` at once."""
        for _ in self._members("{", "}"):
            if not isinstance(key := self.value(), str):
                raise ValueError("a key is no string")
            self._take(":")
            yield key
        if self.next_mark():
            raise ValueError("text follows the object")

    def items(self) -> Iterator[Any]:
        return (self.value() for _ in self._members("[", "]"))

    def value(self) -> Any:
        self.next_mark()
        while True:
            with suppress(ValueError):
                value, end = _DECODER.raw_decode(self._text, self._at)
                # Or a number may go on in the next chunk.
                if (mark := _MARK.match(self._text, end)) and mark[1] in ",:]}":
                    self._at = end
                    return value
            if not self._read_on():
                raise ValueError("a value is damaged")

    def next_mark(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while not (mark := _MARK.match(self._text, self._at)):
            if not self._read_on():
                return ""
        self._at = mark.start(1)
        return mark[1]

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.next_mark() != closing:
            yield
            while self.next_mark() == ",":
                self._take(",")
                yield
        self._take(closing)

    def _take(self, mark: str) -> None:
        if self.next_mark() != mark:
            raise ValueError(f"{mark} is missing")
        self._at += 1

    def _read_on(self) -> bool:
        rest = self._text[self._at :]
        chunk = self._file.read(max(CHUNK_CHARACTERS, len(rest)))
        self._text, self._at = rest + chunk, 0
        return bool(chunk)
