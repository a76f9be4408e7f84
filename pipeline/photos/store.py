"""The pictures on disk: packs of their original bytes, and a table of where each one lies."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ..common.errors import DataError
from ..index.table import read_parquet, write_parquet

TABLE = "photos.parquet"
MEAN_PACK_BYTES = 4 * 2**20
SCHEMA = pa.schema(
    {"image_id": pa.int64(), "pack": pa.string(), "offset": pa.int64(), "size": pa.int64()}
    | {"sha256": pa.binary(), "fingerprint": pa.string()}
)


class StoredPhoto(NamedTuple):
    pack: str  # its absolute path, for a worker that has another current folder
    offset: int
    size: int
    sha256: bytes
    fingerprint: str | None

    def read(self) -> bytes:
        data = read_part(self.pack, self.offset, self.size)
        if hashlib.sha256(data).digest() != self.sha256:
            raise DataError(f"{self.pack} is damaged or missing: rerun the download_coco stage")
        return data


def read_part(path: str | Path, offset: int, size: int) -> bytes:
    """Nothing, if the file is missing."""
    try:
        with Path(path).open("rb") as file:
            file.seek(offset)
            return file.read(size)
    except FileNotFoundError:
        return b""


class PhotoStore:
    """Finds pictures by id."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()
        self._table = read_parquet(self.folder / TABLE, "download_coco").combine_chunks()
        self._rows = {key: row for row, key in enumerate(self._table["image_id"].to_pylist())}

    def locate(self, image_ids: Iterable[int]) -> list[StoredPhoto]:
        try:
            rows = self._table.take([self._rows[image_id] for image_id in image_ids])
        except KeyError as error:
            raise DataError(
                f"picture {error} is not in {self.folder}: rerun the download_coco stage"
            ) from error
        packs, *others = (rows[name].to_pylist() for name in StoredPhoto._fields)
        paths = {name: str(self.folder / name) for name in set(packs)}
        return list(map(StoredPhoto, map(paths.__getitem__, packs), *others))

    def read(self, image_id: int) -> bytes:
        return self.locate([image_id])[0].read()


def write_photos(
    folder: Path, photos: Iterable[tuple[int, bytes]], fingerprints: Mapping[int, str] = {}
) -> None:
    """Store (image_id, bytes) pairs. Each one's fingerprint is looked up when it has arrived.

    A picture's own bytes decide whether its pack ends with it. So a changed or added picture
    changes no other pack, and DVC stores and sends only that one.
    """

    def rows() -> Iterator[tuple[Any, ...]]:
        remaining = iter(photos)
        for first in remaining:
            name = f"photos-{first[0]}.pack"
            with (folder / name).open("wb") as pack:
                for image_id, data in chain([first], remaining):
                    sha256 = hashlib.sha256(data).digest()
                    place = name, pack.tell(), pack.write(data)
                    yield image_id, *place, sha256, fingerprints.get(image_id)
                    if int.from_bytes(sha256) % MEAN_PACK_BYTES < len(data):
                        break

    write_parquet(folder / TABLE, rows(), SCHEMA)
