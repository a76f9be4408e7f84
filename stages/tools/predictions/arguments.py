"""Tells the pictures from the phrases in `tobvg predict IMAGE... PHRASE...`."""

# pathlib's tests raise for a phrase that is too long to be a file name, and os.path's do not.
# ruff: noqa: PTH112, PTH113
import os
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from stages.common.errors import UsageError

PICTURE_NAME = re.compile(r"\.(jpe?g|jfif|png|webp|bmp|gif|tiff?|avif|hei[cf]|p[bgpn]m)$", re.I)
MISTYPED_SIMILARITY = 0.8  # that of b.jgp to b.jpg
HOW_TO_BE_CLEAR = "With --phrase before each phrase, every other argument is a picture."


def split_arguments(words: Sequence[str]) -> tuple[list[Path], list[str]]:
    """The leading file names, and the phrases after them. Whatever could be either is refused."""
    count = 1
    while count < len(words) and os.path.isfile(words[count]):
        count += 1
    pictures, phrases = [Path(word) for word in words[:count]], list(words[count:])
    for phrase in phrases:
        # A lone picture is no glob's doing, so there "model" is a phrase and not the folder.
        if os.path.isfile(phrase) or (count > 1 and os.path.lexists(phrase)):
            raise UsageError(
                f"{phrase!r} is a file or folder, but stands among the phrases. {HOW_TO_BE_CLEAR}"
            )
        if _looks_like_a_path(phrase):
            raise UsageError(
                f"{phrase!r} looks like a file name, but is no picture's. {HOW_TO_BE_CLEAR}"
            )
    if not phrases:
        raise UsageError(f"give at least one phrase after the pictures. {HOW_TO_BE_CLEAR}")
    return pictures, phrases


def _looks_like_a_path(word: str) -> bool:
    folder, name = os.path.split(word)
    if PICTURE_NAME.search(name) or (folder.strip("/") and os.path.isdir(folder)):
        return True
    nearby = (path.name for path in Path().iterdir() if PICTURE_NAME.search(path.name))
    return "." in name and bool(get_close_matches(word, list(nearby), cutoff=MISTYPED_SIMILARITY))
