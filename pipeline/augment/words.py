"""Splitting a sentence into words, and spotting near misses of a word."""

import re
from collections.abc import Iterable
from string import ascii_lowercase

WORD = re.compile(r"[^\W\d_]+|\d+")


def split_words(text: str) -> list[str]:
    """Lower-case runs of letters, and runs of digits: "Top-left 2nd" is top, left, 2, nd."""
    return [word.lower() for word in WORD.findall(text)]


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def any_word(words: str) -> str:
    """A regular expression for any one of these whole words."""
    return rf"\b(?:{'|'.join(words.split())})\b"


def typos_of(words: Iterable[str]) -> frozenset[str]:
    """Every spelling one dropped, added, changed or swapped letter away from one of the words."""
    found = set()
    for word in words:
        for cut in range(len(word) + 1):
            head, tail = word[:cut], word[cut:]
            found.add(head + tail[1:])
            found.add(head + tail[1:2] + tail[:1] + tail[2:])
            for letter in ascii_lowercase:
                found.add(head + letter + tail)
                found.add(head + letter + tail[1:])
    return frozenset(found)
