"""Where the pictures of an index come from."""

from collections.abc import Callable
from typing import NamedTuple

from ..common.errors import DataError
from ..common.files import FileSet
from ..common.parallel import DECODING_THREADS
from ..common.pictures import content_id
from .wanted import Wanted


class Origin(NamedTuple):
    read: Callable[[Wanted], bytes]  # raises DataError for a picture that is missing or wrong
    threads: int = DECODING_THREADS
    give_up_after: int | None = None  # failures; by default every picture is tried


def indexed_files(files: FileSet) -> Origin:
    """The files that the index stage measured, and took their ids from."""
    names = set(files.names)

    def read(photo: Wanted) -> bytes:
        if photo.file_name not in names:
            raise DataError(files.absent(photo.file_name))
        data = files.read(photo.file_name)
        if content_id(data) != photo.image_id:
            raise DataError(f"{files.label(photo.file_name)} has changed: rerun the index stage")
        return data

    return Origin(read)
