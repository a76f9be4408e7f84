"""What a caller may give as a phrase."""

import re

from ..errors import ModelError

MAX_PHRASE_CHARACTERS = 2000


def check_phrase(phrase: str) -> None:
    if not isinstance(phrase, str):
        raise ModelError(f"a phrase must be text, not {type(phrase).__name__}")
    if not phrase.strip():
        raise ModelError("a phrase is empty")
    if len(phrase) > MAX_PHRASE_CHARACTERS:
        raise ModelError(
            f"the phrase that starts {phrase[:40]!r} is over the limit of "
            f"{MAX_PHRASE_CHARACTERS:,} characters"
        )
    # Python stands these in for the bytes of an argument that it cannot decode.
    if re.search("[\ud800-\udfff]", phrase):
        raise ModelError(f"the phrase {phrase[:40]!r} is not UTF-8; check its encoding")
