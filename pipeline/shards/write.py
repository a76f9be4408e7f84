"""Writing the shards that hold one group of pictures, from earlier shards where those serve."""

import hashlib
import heapq
import io
import json
import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa
from webdataset import TarWriter

from ..common.atomic import link_or_copy
from ..common.files import file_digest
from ..common.spill import Spill, Spilled
from ..photos.store import read_part
from .files import ListedFile
from .generated import count_generated
from .geometry import is_cropped
from .indexes import scan_shard
from .manifest import COUNTS, TRAIN
from .plan import plain_name, seeded_generator
from .samples import Labelled, SampleMaker
from .targets import Record
from .tars import Span

SIBLING_GAP = 40  # pictures between two samples of one picture
RATIO_EDGES = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0)

Encoded = tuple[bytes, bytes]  # a sample's JPEG and JSON
Sample = tuple[int, Encoded]  # with its picture's number


class Place(NamedTuple):
    """Where the samples of one view of a picture lie."""

    path: str  # of their shard
    spans: list[tuple[Span, Span]]
    digest: bytes


@dataclass(frozen=True)
class WrittenShard:
    entry: dict[str, Any]  # for the manifest
    ratio_counts: list[int]  # expressions between each pair of RATIO_EDGES
    cropped: int
    flipped: int
    several_boxes: int
    masks: int


class Written(NamedTuple):
    shards: list[WrittenShard]  # by view
    places: list[list[Place]]  # by picture, and then by view
    rows: list[bytes]  # each shard's rows of its view's index, as an Arrow stream


class Job(NamedTuple):
    split: str
    number: int
    views: int  # the original included
    pictures: list[Labelled]
    # What earlier runs made of the same group, and of each picture. Their files may be gone.
    earlier: Written | None
    places: list[list[Place]]


@dataclass(frozen=True)
class ShardWriter:
    maker: SampleMaker
    store: Path  # where it writes; a file appears whole, under a name that holds its hash
    folders: tuple[Path, ...]  # where earlier shards may lie

    def write(self, job: Job) -> Written:
        (self.store / plain_name(job.split)).mkdir(parents=True, exist_ok=True)
        if job.earlier and all(self._keep(shard.entry) for shard in job.earlier.shards):
            return job.earlier
        spill = Spill()  # Each view has its own order.
        samples = [
            [spill.put(each) for each in self._samples(picture, places, job.views)]
            for picture, places in zip(job.pictures, job.places, strict=True)
        ]
        views = [self._write_view(job, n, [own[n] for own in samples]) for n in range(job.views)]
        places = zip(*(places for _, places in views), strict=True)
        shards = [shard for shard, _ in views]
        rows = [_packed(scan_shard(ListedFile(self.store, shard.entry))) for shard in shards]
        return Written(shards, list(map(list, places)), rows)

    def _keep(self, entry: dict[str, Any]) -> bool:
        """Whether this shard is at hand, unchanged. If so it is now in the store."""
        for path in (folder / entry["path"] for folder in self.folders):
            if path.is_file() and file_digest(path, "sha256") == entry["sha256"]:
                link_or_copy(path, self.store / entry["path"])
                return True
        return False

    def _samples(self, picture: Labelled, places: list[Place], views: int) -> list[list[Encoded]]:
        found = dict(enumerate(map(self._read, places[:views])))
        if missing := [view for view in range(views) if not found.get(view)]:
            for view, made in self.maker.make(picture, missing).items():
                found[view] = [(jpeg, json.dumps(record).encode()) for jpeg, record in made]
        return [found[view] for view in range(views)]

    def _read(self, place: Place) -> list[Encoded]:
        for path in (folder / place.path for folder in self.folders):
            samples = [
                (read_part(path, *jpeg), read_part(path, *text)) for jpeg, text in place.spans
            ]
            if _digest(samples) == place.digest:
                return samples
        return []

    def _write_view(
        self, job: Job, view: int, samples: list[Spilled]
    ) -> tuple[WrittenShard, list[Place]]:
        order = np.arange(len(samples))
        if job.split == TRAIN:
            seeded_generator(self.maker.seed, "order", view, job.number).shuffle(order)
        digests, spans = {}, [list[tuple[Span, Span]]() for _ in samples]
        counts, ratios = Counter[str](), list[float]()

        def pictures() -> Iterator[list[Sample]]:
            for number in order.tolist():
                digests[number] = _digest(own := samples[number].load())
                yield [(number, sample) for sample in own]

        split = plain_name(job.split)
        partial = self.store / f".{uuid4().hex}.partial"
        with partial.open("wb") as file, TarWriter(file, encoder=False, mtime=0) as tar:
            for part, (number, (jpeg, text)) in _keep_siblings_apart(pictures()):
                record = json.loads(text)
                key = f"{split}-{record['image_id']}-v{view}-{part}"
                spans[number].append((_add(tar, key, "jpg", jpeg), _add(tar, key, "json", text)))
                held = [ref["box_ratio"] for ref in record["refs"] for _ in ref["sentences"]]
                ratios += held
                counts.update(_count(record, len(held)))
        # Stock webdataset's cache knows a shard by its file name alone.
        digest = file_digest(partial, "sha256")
        name = f"{split}/view{view:02d}-{job.number:05d}-{digest[:12]}.tar"
        entry = {
            "path": name,
            "view": view,
            "samples": counts["samples"],
            "expressions": len(ratios),
            **{key: counts[key] for key in ("absences", *COUNTS) if counts[key]},
            "bytes": partial.stat().st_size,
            "sha256": digest,
        }
        partial.replace(self.store / name)
        ratio_counts = np.histogram(ratios, RATIO_EDGES)[0].tolist()
        others = (counts[key] for key in ("cropped", "flipped", "boxes_xyxy", "mask"))
        places = [Place(name, own, digests[number]) for number, own in enumerate(spans)]
        return WrittenShard(entry, ratio_counts, *others), places


def _packed(table: pa.Table) -> bytes:
    file, options = io.BytesIO(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(file, table.schema, options=options) as stream:
        stream.write_table(table)
    return file.getvalue()


def _add(tar: TarWriter, key: str, suffix: str, data: bytes) -> Span:
    tar.write({"__key__": key, suffix: data})
    padding = -len(data) % tarfile.BLOCKSIZE
    return tar.tarstream.offset - padding - len(data), len(data)


def _digest(samples: list[Encoded]) -> bytes:
    return hashlib.sha256(b"".join(data for sample in samples for data in sample)).digest()[:16]


def _count(record: Record, expressions: int) -> dict[str, int]:
    return {
        "samples": 1,
        "absences": len(record.get("absent", ())),
        **count_generated(record),
        "cropped": expressions * is_cropped(record),
        "flipped": expressions * record["flipped"],
        **{
            key: sum(len(ref["sentences"]) for ref in record["refs"] if key in ref)
            for key in ("boxes_xyxy", "mask")
        },
    }


def _keep_siblings_apart(pictures: Iterable[list[Sample]]) -> Iterator[tuple[int, Sample]]:
    """Spread out one picture's samples, which a reader's small shuffle buffer would not part.

    Each comes with its number within its picture.
    """
    waiting: list[tuple[int, int, Sample]] = []
    for position, samples in enumerate(pictures):
        for part, sample in enumerate(samples):
            heapq.heappush(waiting, (position + part * SIBLING_GAP, part, sample))
        while waiting and waiting[0][0] <= position:
            yield heapq.heappop(waiting)[1:]
    while waiting:
        yield heapq.heappop(waiting)[1:]
