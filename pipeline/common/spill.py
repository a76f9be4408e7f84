"""Values that wait in a temporary file, because together they would fill the memory."""

import pickle
import threading
import weakref
from dataclasses import dataclass
from functools import cached_property
from io import SEEK_END
from tempfile import TemporaryFile
from typing import IO, Any


class Spill:
    def __init__(self) -> None:
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def put(self, value: object) -> "Spilled":
        data = pickle.dumps(value)
        with self._lock:
            return Spilled(self, self._file.seek(0, SEEK_END), self._file.write(data))

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


@dataclass(slots=True)
class Spilled:
    spill: Spill
    offset: int
    size: int

    def load(self) -> Any:
        return pickle.loads(self.spill.read(self.offset, self.size))
