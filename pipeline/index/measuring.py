"""Measure picture files on the workers, but for those that an earlier run has measured."""

import hashlib
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from ..common.errors import DataError
from ..common.memo import Memo, open_memo
from ..common.parallel import DECODING_THREADS
from ..common.workers import Workers
from .measures import Measures, measure_each

BATCH_FILES, BATCH_BYTES = 32, 2**21


class File(NamedTuple):
    name: str
    data: bytes
    sha256: bytes
    measures: Measures | DataError | None  # None while it is still to be measured


def measure_files(
    files: Iterable[tuple[str, bytes | DataError]], total: int, workers: Workers
) -> Generator[tuple[bytes, Measures | DataError], None, None]:
    """Given each file's name and its bytes or fault, its bytes and its measures or fault."""
    most = min(DECODING_THREADS, math.ceil(total / BATCH_FILES))
    with open_memo(workers.reuse, measure_each.__module__) as memo:
        calls = (
            (batch, [(file.name, file.data) for file in batch if file.measures is None])
            for batch in _batches(_recalled(name, data, memo) for name, data in files)
        )
        with closing(workers.map(measure_each, calls, most)) as results:
            for batch, measured in results:
                for file in batch:
                    measures = file.measures or measured.pop(0)
                    if file.measures is None and isinstance(measures, Measures):
                        memo.put(file.sha256, measures)
                    yield file.data, measures


def _recalled(name: str, data: bytes | DataError, memo: Memo) -> File:
    if isinstance(data, DataError):
        return File(name, b"", b"", data)
    sha256 = hashlib.sha256(data).digest()
    return File(name, data, sha256, memo.get(sha256))


def _batches(files: Iterable[File]) -> Iterator[list[File]]:
    batch, size = [], 0
    for file in files:
        batch.append(file)
        size += len(file.data)
        if len(batch) == BATCH_FILES or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
