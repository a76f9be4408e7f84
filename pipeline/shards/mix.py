"""One or more sets of shards, read as one. All that follows the shards reads them through this."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..common.errors import DataError
from .cache import ShardCache
from .files import Root, is_url, locate
from .manifest import COUNTS, TRAIN, count_views, read_manifest_and_hash
from .sets import ShardSet

if TYPE_CHECKING:
    from .catalog import Catalog

Roots = Root | Sequence[Root] | Mapping[Root, float]  # the last with weights
MIXED = "mix"  # its `source` and `id_space`
SUMMED = ("images", "expressions", "several_boxes", "masks", "absences", *COUNTS)


class Mix:
    """The sets share their training split, and each keeps its own held-out ones."""

    def __init__(self, roots: Roots, cache: ShardCache | None = None) -> None:
        listed = [roots] if isinstance(roots, str | Path) else list(roots)
        self.sets = [
            _open_set(root, roots[root] if isinstance(roots, Mapping) else 1, cache)
            for root in listed
        ]
        if not self.sets:
            raise DataError("The list of shards is empty.")
        if len({each.sha256 for each in self.sets}) < len(self.sets):
            raise DataError("The same shards are listed twice. Give them a weight of 2 instead.")
        self.manifest = self.sets[0].manifest
        if len(self.sets) > 1:
            from .overlap import without_collisions  # slow to import

            self.sets = without_collisions(self.sets)
            self.manifest = _joint_manifest(self.sets)

    @property
    def sha256(self) -> str:
        """It changes with any shard or weight."""
        listed = [(each.sha256, each.weight) for each in self.sets]
        if [weight for _, weight in listed] == [1]:
            return self.sets[0].sha256
        return hashlib.sha256(json.dumps(listed).encode()).hexdigest()

    @property
    def splits(self) -> dict[str, dict[str, Any]]:
        splits: dict[str, dict[str, Any]] = self.manifest["splits"]
        return splits

    @property
    def source(self) -> dict[str, Any]:
        source: dict[str, Any] = self.manifest["source"]
        return source

    def sets_with(self, split: str) -> list[ShardSet]:
        count_views(self.manifest, split)  # which refuses an unknown split
        return [each for each in self.sets if split in each.splits]

    def source_of(self, held_out_split: str) -> dict[str, Any]:
        return self.sets_with(held_out_split)[0].source

    @cached_property
    def dropped(self) -> set[int]:
        """The image ids that are left out of training, because one of the sets holds them out."""
        if len(self.sets) == 1 or TRAIN not in self.splits:
            return set()
        from .overlap import held_out_elsewhere

        return held_out_elsewhere(self.sets)

    def view_in(self, split: str, epoch: int) -> int:
        """The view that lets each set go through its own in turn, starting with the original."""
        counts = (count_views(each.manifest, TRAIN) for each in self.sets_with(split))
        return epoch % math.lcm(*counts) if split == TRAIN else 0

    def catalog(self, split: str, view: int = 0, generated: bool = False) -> "Catalog":
        from .catalog import make_catalog

        self.sets_with(split)
        return make_catalog(
            self.sets, split, view, generated, self.dropped if split == TRAIN else ()
        )


def _open_set(root: Root, weight: float, cache: ShardCache | None) -> ShardSet:
    if not (isinstance(weight, int | float) and 0 < weight < math.inf):
        raise DataError(f"The weight of {locate(root, '')} must be above 0, not {weight!r}.")
    manifest, sha256 = read_manifest_and_hash(root)
    place = root if is_url(root) else Path(root).absolute()
    return ShardSet(place, manifest, sha256, cache, float(weight))


def _joint_manifest(sets: Sequence[ShardSet]) -> dict[str, Any]:
    """It lists no shards for training, where its counts include the dropped pictures."""
    training = [each for each in sets if TRAIN in each.splits]
    splits = {}
    if training:
        entries = [each.splits[TRAIN] for each in training]
        splits[TRAIN] = {key: sum(each.get(key, 0) for each in entries) for key in SUMMED}
    for each in sets:
        splits |= {name: entry for name, entry in each.splits.items() if name != TRAIN}
    recipes = [each.manifest["recipe"] for each in training or sets]
    # Online views make no change that any one set forbids.
    recipe = {key: min(each[key] for each in recipes) for key in ("crop", "flip", "jitter", "blur")}
    recipe["views"] = max(each["views"] for each in recipes)
    return {"source": _joint_source(sets), "recipe": recipe, "splits": splits}


def _joint_source(sets: Sequence[ShardSet]) -> dict[str, Any]:
    sources = [each.source for each in sets]
    joint = {
        "source": MIXED,
        "id_space": MIXED,
        "datasets": [name for each in sets for name in each.datasets],
        "weights": [each.weight for each in sets],
        "official": all(each.get("official") for each in sources),
        "unusable_expressions": sum(each.get("unusable_expressions", 0) for each in sources),
        "departs": list(dict.fromkeys(n for each in sources for n in each.get("departs", ()))),
    }
    for key in ("credit", "licence"):
        joint[key] = " ".join(f"[{', '.join(each.datasets)}] {each.source[key]}" for each in sets)
    if all("classes" in each for each in sources):
        classes = {names[0]: names for each in reversed(sources) for names in each["classes"]}
        joint["classes"] = [classes[name] for name in sorted(classes)]
        joint["exhaustive"] = all(each.get("exhaustive") for each in sources)
    return joint
