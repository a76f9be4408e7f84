"""Finds phrases that are very unlikely to be true of a picture, from the training labels alone."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pipeline.augment.words import split_words
from pipeline.common.data_config import CONTENT_IDS
from pipeline.common.names import with_synonyms
from stages.scoring.object_words import KINDS, NAMING_NOTHING, SELDOM_LABELLED

Record = dict[str, Any]
Words = frozenset[str]

STUDIED_PICTURES = 5000  # the statistics and the borrowed phrases come from so many
LARGEST_RISK = 0.1  # that a word is in a picture's labels, given any one word that is
ALIAS_SHARE = 0.1  # of a word's boxes, on which another word makes itself its alias
# So few that a phrase is seldom asked as an absence more often than it is taught with a box.
TRIES = 8
DENSE = 3  # labelled boxes a picture
ARTICLE = re.compile("(?i)^(?:the|a) ")
UNSPACED_LETTER = re.compile("([\u3040-\u30ff\u3400-\u9fff])")  # Japanese and Chinese


def naming_words(text: str) -> Words:
    """The words that may name a thing, cut so that a singular and its plural agree."""
    words = split_words(UNSPACED_LETTER.sub(r" \1 ", text))
    return frozenset(
        sys.intern(word.rstrip("se").replace("y", "i"))
        for word in words
        if word not in NAMING_NOTHING and not word.isdigit()
    )


_SELDOM_LABELLED = naming_words(" ".join(SELDOM_LABELLED))
_KIND_OF = {word: name for name, kind in KINDS.items() for word in naming_words(" ".join(kind))}
RARE_THINGS = [thing for kind in KINDS.values() for thing in kind.rare_things.split(", ")]


class AbsentPhrases:
    def __init__(self, records: Iterable[Record] = (), source: Mapping[str, Any] = {}) -> None:
        """`records` are view 0's, in which a picture has all its phrases."""
        self._words_of: dict[int, tuple[str, ...]] = {}
        self._phrases: list[str] = []
        self._pictures_with: dict[str, int] = {}  # a bit for each studied picture
        self._studied = labelled = 0
        on_one_box: dict[str, Counter[str]] = defaultdict(Counter)
        for record in records:
            boxes = _words_by_box(record)
            known = self._words_of.get(record["image_id"], ())  # from another set of a mix
            words = self._words_of[record["image_id"]] = tuple(set(known).union(*boxes))
            if self._studied == STUDIED_PICTURES or not words:
                continue
            self._phrases += [each["text"] for ref in record["refs"] for each in ref["sentences"]]
            for word in words:
                self._pictures_with[word] = self._pictures_with.get(word, 0) | 1 << self._studied
            self._studied, labelled = self._studied + 1, labelled + len(boxes)
            for box in boxes:
                for word in box:
                    on_one_box[word].update(box)
        self._aliases = {
            word: {other for other, count in others.items() if count >= ALIAS_SHARE * others[word]}
            for word, others in on_one_box.items()
        }
        # A missing class name says nothing, unless the shards imply its absence. Nor does a missing
        # sentence, where people label little of each picture and no benchmark's rules applied.
        is_sparse = source.get("id_space") == CONTENT_IDS and labelled < DENSE * self._studied
        self._borrows = bool(self._phrases) and not is_sparse and "classes" not in source

    def for_training(self, image_id: int, rng: np.random.Generator) -> str | None:
        return self._draw(frozenset(self._words_of[image_id]), rng)

    def for_validation(self, record: Record) -> list[str]:
        """Two for a held-out picture, and always the same two."""
        present = frozenset().union(*_words_by_box(record))
        rng = np.random.default_rng(record["image_id"])
        return sorted({phrase for _ in range(2) if (phrase := self._draw(present, rng))})

    def _draw(self, present: Words, rng: np.random.Generator) -> str | None:
        """Another picture's phrase; failing that, a rare thing, as where all have every phrase."""
        count = len(self._phrases)
        drawn = [self._phrases[n] for n in rng.integers(count, size=TRIES)] if count else [""]
        borrowed = drawn if self._borrows else []
        # As often as the labels have one, or an article would come to mean "absent".
        article = "".join(ARTICLE.findall(drawn[0]))
        rare = [f"{article}{RARE_THINGS[n]}" for n in rng.integers(len(RARE_THINGS), size=TRIES)]
        return next((each for each in (*borrowed, *rare) if self._is_absent(each, present)), None)

    def _is_absent(self, phrase: str, present: Words) -> bool:
        words = naming_words(phrase)
        synonyms = (
            " ".join(with_synonyms(word))
            for word in split_words(phrase)
            if word not in NAMING_NOTHING
        )
        meant = words.union(
            *(self._aliases.get(word, ()) for word in words), *map(naming_words, synonyms)
        )
        if not words or meant & present or meant & _SELDOM_LABELLED:
            return False
        if _kinds(meant) & _kinds(present):
            return False
        return all(self._risk(word, present) < LARGEST_RISK for word in words)

    def _risk(self, word: str, present: Words) -> float:
        """The share of like pictures whose labels have the word: here it may only be missing."""
        holders = self._pictures_with.get(word, 0)
        overall = holders.bit_count() / max(1, self._studied)
        alike = (self._pictures_with.get(other, 0) for other in present)
        shares = (
            ((holders & each).bit_count() + overall) / max(1, each.bit_count()) for each in alike
        )
        return max(shares, default=overall)


def _words_by_box(record: Record) -> list[set[str]]:
    """Refs with one box are one thing, as in the several captions of a Flickr30k photo."""
    boxes: dict[tuple[float, ...], set[str]] = defaultdict(set)
    for ref in record["refs"]:
        category = "" if ref["category"] in (None, "unknown", "object") else ref["category"]
        for text in (category, *(sentence["text"] for sentence in ref["sentences"])):
            boxes[tuple(ref["bbox_xyxy"])] |= naming_words(text)
    return list(boxes.values())


def _kinds(words: Words) -> set[str]:
    return {_KIND_OF[word] for word in words if word in _KIND_OF}
