"""What sets of shards have in common: ids that would collide, and held-out pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from ..common.data_config import BENCHMARK_IDS
from ..common.fingerprints import Fingerprint
from ..common.recognising import KnownPictures, fingerprint_of
from .catalog import Catalog, make_catalog
from .manifest import TRAIN
from .sets import ID_STEP, Renaming, ShardSet


def without_collisions(sets: Sequence[ShardSet]) -> list[ShardSet]:
    """The sets, each renamed where an earlier one has its dataset's name or its picture's id."""
    renamed: list[ShardSet] = []
    names: set[str] = set()
    pictures: dict[int, str] = {}
    for number, each in enumerate(sets):
        own = {*each.source["datasets"], *(name.rpartition("-")[0] for name in each.splits)} - {""}
        datasets = {}
        for name in sorted(own & names):
            numbered = (f"{name}_{n}" for n in count(number + 1))
            datasets[name] = next(new for new in numbered if new not in names | own)
        names |= {*own, *datasets.values()}
        image_ids = {
            image_id: image_id + number * ID_STEP
            for image_id, picture in _pictures(each)
            if pictures.setdefault(image_id, picture) != picture
        }
        renamed.append(replace(each, renaming=Renaming(datasets, image_ids)))
    return renamed


def held_out_elsewhere(sets: Sequence[ShardSet]) -> set[int]:
    """The image ids of the training pictures that any of the sets holds out.

    It finds what the trained-on guard would, which could otherwise only shrink the held-out splits.
    """
    training = make_catalog(sets, TRAIN)
    ids, owners = training.samples["image_id"], training.samples["set"]
    known = KnownPictures(list(sample_fingerprints(training, np.arange(len(ids)))))
    spaces = [_benchmark(each) for each in sets]
    found: set[int] = set()
    for number, each in enumerate(sets):
        # A set's own index, or its benchmark's protocol, says which of its pictures are distinct.
        others = [n for n, space in enumerate(spaces) if not space or space != spaces[number]]
        is_foreign = np.isin(owners, others) & (owners != number)
        for split in each.splits.keys() - {TRAIN}:
            held = make_catalog(sets, split)
            for name in ("image_id", "picture_hash"):
                found.update(ids[np.isin(training.samples[name], held.samples[name])].tolist())
            for picture in sample_fingerprints(held, np.arange(len(held.samples))):
                found.update(int(ids[row]) for row in known.rows_of(picture) if is_foreign[row])
    return found


def sample_fingerprints(catalog: Catalog, samples: np.ndarray) -> Iterator[Fingerprint]:
    """For these rows of view 0's samples."""
    for row, stored in zip(samples, catalog.fingerprints.take(samples).to_pylist(), strict=True):
        yield fingerprint_of(stored, b"" if stored else catalog.load(row)[0])


def _benchmark(shards: ShardSet) -> str | None:
    return space if (space := shards.source["id_space"]) in BENCHMARK_IDS else None


def _pictures(shards: ShardSet) -> Iterator[tuple[int, str]]:
    """Each image id, with what it stands for: a benchmark's photo, or a file's bytes."""
    for split in shards.splits:
        samples = make_catalog([shards], split).samples
        for image_id, digest in samples[["image_id", "picture_hash"]].tolist():
            yield image_id, _benchmark(shards) or digest.decode()
