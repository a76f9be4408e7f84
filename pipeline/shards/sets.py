"""One set of shards, and the names that it takes beside other sets."""

from dataclasses import dataclass, field
from typing import Any

from .cache import ShardCache
from .files import ListedFile, Root, is_url
from .generated import GENERATED, KINDS
from .manifest import TRAIN, count_views, list_shards
from .targets import Record

ID_STEP = 2**53  # Above every stored image id. One that collides moves by a multiple of it.


@dataclass(frozen=True)
class Renaming:
    """What a set changes so as not to collide with the sets before it. All else stays."""

    datasets: dict[str, str] = field(default_factory=dict)
    image_ids: dict[int, int] = field(default_factory=dict)

    def split(self, split: str) -> str:
        dataset, dash, part = split.rpartition("-")
        return self.datasets.get(dataset, dataset) + dash + part

    def record(self, record: Record) -> Record:
        """Changes it in place."""
        record["image_id"] = self.image_ids.get(record["image_id"], record["image_id"])
        for labels in (record, record.get(GENERATED, {})) if self.datasets else ():
            for target in (each for key in KINDS for each in labels.get(key, ())):
                target["dataset"] = self.datasets.get(target["dataset"], target["dataset"])
        return record


@dataclass(frozen=True, eq=False)
class ShardSet:
    root: Root
    manifest: dict[str, Any]
    sha256: str  # of the manifest
    cache: ShardCache | None = None
    weight: float = 1.0  # how often an epoch uses each of its training expressions
    renaming: Renaming = field(default_factory=Renaming)

    @property
    def source(self) -> dict[str, Any]:
        source: dict[str, Any] = self.manifest["source"]
        return source

    @property
    def splits(self) -> dict[str, dict[str, Any]]:
        """The manifest's entries, under their new names."""
        return {self.renaming.split(name): entry for name, entry in self.manifest["splits"].items()}

    @property
    def datasets(self) -> list[str]:
        return [self.renaming.datasets.get(name, name) for name in self.source["datasets"]]

    def shards(self, split: str, view: int) -> list[ListedFile]:
        shards = list(map(self._file, list_shards(self._renamed(), split, self._view(split, view))))
        for shard in shards:
            shard.check_present()
        return shards

    def indexes(self, split: str, view: int) -> list[ListedFile]:
        """The view's index, unless the set is older than they are."""
        listed = self.splits[split].get("indexes", ())
        return [self._file(each) for each in listed if each["view"] == self._view(split, view)]

    def _view(self, split: str, view: int) -> int:
        """Beside a set with more views, its own come round again."""
        return view % count_views(self.manifest, TRAIN) if split == TRAIN else view

    def _renamed(self) -> dict[str, Any]:
        return self.manifest | {"splits": self.splits}

    def _file(self, entry: dict[str, Any]) -> ListedFile:
        return ListedFile(self.root, entry, self.cache if is_url(self.root) else None)
