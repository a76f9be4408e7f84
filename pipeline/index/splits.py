"""Split pictures that come with no split, so that rows added later leave the others in place."""

import hashlib
from collections.abc import Iterable

TRAIN_BELOW, VAL_BELOW = 0.8, 0.9

Key = tuple[str, str]  # ("group", name) sorts before ("picture", id)


def split_pictures(members: Iterable[tuple[int, str | None]], seed: int) -> dict[int, str]:
    """Map each picture's key to train, val or test, given (key, group) pairs."""
    units = _units(members)
    draws = {unit: _draw(unit, seed) for unit in set(units.values())}
    splits = {
        unit: "train" if draw < TRAIN_BELOW else "val" if draw < VAL_BELOW else "test"
        for unit, draw in draws.items()
    }
    # A small set may draw no train or no val. The nearest draw stands in until one does.
    ordered = sorted(draws, key=lambda unit: (draws[unit], unit))
    splits[ordered[0]] = "train"
    if "val" not in splits.values() and len(ordered) > 1:
        spare = [unit for unit in ordered[1:] if splits[unit] == "train"]
        splits[spare[-1] if spare else ordered[1]] = "val"
    return {picture: splits[unit] for picture, unit in units.items()}


def _units(members: Iterable[tuple[int, str | None]]) -> dict[int, Key]:
    """Pictures that groups connect form one unit, known by its first group's name."""
    parents: dict[Key, Key] = {}

    def root(key: Key) -> Key:
        while parents.setdefault(key, key) != key:
            parents[key] = parents[parents[key]]
            key = parents[key]
        return key

    pictures = {}
    for picture, group in members:
        pictures[picture] = ("picture", str(picture))
        if group is not None:
            first, second = sorted((root(("group", group)), root(pictures[picture])))
            parents[second] = first
    return {picture: root(key) for picture, key in pictures.items()}


def _draw(unit: Key, seed: int) -> float:
    digest = hashlib.sha256(f"{seed} {unit[0]} {unit[1]}".encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48
