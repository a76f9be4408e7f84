"""Whether the phrases are class names, and whether every object of those classes has a box."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ..common.errors import DataError
from ..common.names import name_key, name_words, with_synonyms
from .entries import Entry
from .joining import Joined
from .table import Objects

MOST_WORDS, MOST_CLASSES = 4, 2000
SENTENCE_WORD = re.compile("an?|the|this|that|of|on|in|at|with|by|near|(left|right)(most)?")
NAMED_SHARE = 0.8  # of the phrases, which must be names that recur
# Labellers of every object leave several boxes of a class, and several classes, on such shares.
SEVERAL_SHARE, MIXED_SHARE = 0.1, 0.02
# Two classes may be one if they never meet, though chance would bring them together so often.
EXPECTED_MEETINGS = 3
SAME_SHAPE = 0.5  # in standard deviations, between their boxes' mean log widths and heights


def study_classes(
    entries: Sequence[Entry], exhaustive: bool | None
) -> tuple[dict[str, Any], dict[int, Objects]]:
    """What the summary says of the classes, and each picture's objects. Both may be empty."""
    boxed = [entry for entry in entries if entry.box]
    if not (names := _class_names(boxed, stated=bool(exhaustive))):
        if exhaustive:
            raise DataError(
                "data.exhaustive is true, but the phrases are not the names of at most "
                f"{MOST_CLASSES:,} classes. Set it to null, or data.phrase_from to category"
            )
        return {}, {}
    labelled = [entry for entry in boxed if name_key(entry.row.text) in names]
    groups = _join_synonyms(labelled, names)
    name_of = {name_key(name): group[0] for group in groups for name in group}
    for group in (group for group in groups if len(group) > 1):
        print(f"{' and '.join(map(repr, group))} are taken for one class; rename one if not.")
    pictures = _pictures(labelled, name_of)
    decided, reason = _decide(entries, pictures, len(groups))
    if exhaustive is not None:
        decided, reason = exhaustive, "data.exhaustive says so"
    print(
        f"The phrases are the names of {len(groups):,} classes. The labels are "
        f"{'' if decided else 'not '}taken as exhaustive, because {reason}, so a class with no box "
        f"{'is absent from' if decided else 'may still be in'} a picture."
        + (" data.exhaustive overrules this." if exhaustive is None else "")
    )
    doubts = _lookalikes(labelled, name_of, pictures) if decided else {}
    partial = {e.picture.image_id for e in entries if e.row.exhaustive is False and not exhaustive}
    boxes: dict[int, dict[str, list[Any]]] = {e.picture.image_id: {} for e in entries}
    for entry in labelled:
        name = name_of[name_key(entry.row.text)]
        boxes[entry.picture.image_id].setdefault(name, []).append(entry.box)
    # A sentence's box may be the only label of an object.
    partial |= {
        e.picture.image_id
        for e in boxed
        if name_key(e.row.text) not in names
        and not any(e.box in own for own in boxes[e.picture.image_id].values())
    }
    for own in boxes.values():
        own |= {name: sorted(set(each)) for name, each in own.items()}
    objects = {
        image_id: Objects(
            own,
            exhaustive=decided and image_id not in partial,
            unsure=tuple(sorted({other for name in own for other in doubts.get(name, ())})),
        )
        for image_id, own in boxes.items()
    }
    return {"classes": groups, "exhaustive": decided}, objects


def _class_names(boxed: Sequence[Entry], stated: bool) -> dict[str, str]:
    """Each name by its key, the commonest first; empty if the phrases are sentences."""
    uses = Counter(
        text for _, text in dict.fromkeys((e.picture.image_id, e.row.text) for e in boxed)
    )
    categories = {entry.row.text for entry in boxed if entry.row.text == entry.row.category}
    names: dict[str, str] = {}
    recurring = 0
    for text, count in uses.most_common():
        words = name_words(text)
        is_name = len(words) <= MOST_WORDS and not any(map(SENTENCE_WORD.fullmatch, words))
        if is_name or text in categories:
            names.setdefault(name_key(text), text)
            recurring += count * (count > 1 or text in categories or stated)
    is_named = recurring >= NAMED_SHARE * uses.total() and len(names) <= MOST_CLASSES
    return names if is_named else {}


def _pictures(labelled: Sequence[Entry], name_of: Mapping[str, str]) -> dict[int, Counter[str]]:
    """How many boxes of each class each picture has."""
    pictures: dict[int, Counter[str]] = defaultdict(Counter)
    things = {(e.picture.image_id, name_of[name_key(e.row.text)], e.box) for e in labelled}
    for image_id, name, _ in things:
        pictures[image_id][name] += 1
    return pictures


def _join_synonyms(labelled: Sequence[Entry], names: Mapping[str, str]) -> list[list[str]]:
    """Labellers who put two such names on different boxes of one picture tell them apart."""
    synonyms = {key: (with_synonyms(name) & names.keys()) - {key} for key, name in names.items()}
    compared = {each for key, others in synonyms.items() if others for each in (key, *others)}
    boxes: dict[str, dict[int, set[Any]]] = defaultdict(lambda: defaultdict(set))
    for entry in labelled:
        if (key := name_key(entry.row.text)) in compared:
            boxes[key][entry.picture.image_id].add(entry.box)
    numbers = {key: number for number, key in enumerate(names)}
    joined: Joined[int] = Joined()
    for key, others in synonyms.items():
        for other in others:
            ours, theirs = boxes[key], boxes[other]
            apart = sum(ours[each] != theirs[each] for each in ours.keys() & theirs.keys())
            if apart <= MIXED_SHARE * min(len(ours), len(theirs)):
                joined.join(numbers[key], numbers[other])
    groups = defaultdict(list)
    for number, name in enumerate(names.values()):
        groups[joined.least(number)].append(name)
    return sorted(groups.values())


def _decide(
    entries: Sequence[Entry], pictures: Mapping[int, Counter[str]], classes: int
) -> tuple[bool, str]:
    marks = {entry.row.exhaustive for entry in entries}
    if True in marks:
        return True, "that is the convention of their format"
    if False in marks:
        return False, "their file says that they are partial, or a model's"
    counts = [count for each in pictures.values() for count in each.values()]
    if sum(count > 1 for count in counts) < SEVERAL_SHARE * len(counts):
        return False, "few classes have several boxes in one picture"
    mixed = sum(len(each) > 1 for each in pictures.values())
    if classes > 1 and mixed < MIXED_SHARE * len(pictures):
        return False, "hardly a picture has boxes of two classes"
    return True, "pictures have several boxes of a class" + ", and several classes" * (classes > 1)


def _lookalikes(
    labelled: Sequence[Entry], name_of: Mapping[str, str], pictures: Mapping[int, Counter[str]]
) -> dict[str, set[str]]:
    """Classes that never meet, yet keep the same company and have boxes of the same shape."""
    uses = Counter(name for each in pictures.values() for name in each)
    company: dict[str, set[str]] = defaultdict(set)
    sides = {name: array("d") for name in uses}
    for each in pictures.values():
        for name in each:
            company[name].update(each)
    for entry in labelled:
        assert entry.box
        x1, y1, x2, y2 = entry.box
        shares = (x2 - x1) / entry.picture.width, (y2 - y1) / entry.picture.height
        sides[name_of[name_key(entry.row.text)]].extend(shares)
    shapes = {name: np.log(each).reshape(-1, 2) for name, each in sides.items()}
    means, variances = ({n: f(each, 0) for n, each in shapes.items()} for f in (np.mean, np.var))
    doubts = defaultdict(set)
    for one, other in combinations(sorted(uses), 2):
        if other in company[one] or uses[one] * uses[other] < EXPECTED_MEETINGS * len(pictures):
            continue
        spread = np.sqrt((variances[one] + variances[other]) / 2) + 0.1
        is_alike = (abs(means[one] - means[other]) < SAME_SHAPE * spread).all()
        if is_alike and company[one] & company[other]:
            print(
                f"{one!r} and {other!r} may be one class, so neither implies the other's absence."
            )
            doubts[one].add(other)
            doubts[other].add(one)
    return doubts
