"""Gather just the pictures that the index names."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from PIL import Image

from ..common.atomic import atomic_folder
from ..common.errors import DataError
from ..common.parallel import map_in_threads
from ..common.pictures import exif_orientation, open_stored
from ..common.problems import Problems
from ..common.progress import progress
from ..common.workers import LOCAL, Workers
from ..index.measuring import measure_files
from ..index.table import read_pictures, rows_of
from .origin import Origin
from .store import write_photos
from .wanted import Wanted, read_wanted

T = TypeVar("T")


def build_photos(output: Path, index: Path, origin: Origin, workers: Workers = LOCAL) -> None:
    wanted = read_wanted(index)
    pictures = rows_of(read_pictures(index, ["image_id", "fingerprint"]))
    fingerprints = {row["image_id"]: row["fingerprint"] for row in pictures}

    def checked(files: Iterable[bytes | DataError]) -> Iterator[bytes | DataError]:
        named = ((photo.file_name, data) for data, photo in zip(files, wanted, strict=False))
        with closing(measure_files(named, len(wanted), workers)) as results:
            for (data, measures), photo in zip(results, wanted, strict=False):
                try:
                    if isinstance(measures, DataError):
                        raise measures
                    photo.check_size(measures.width, measures.height, photo.file_name)
                except DataError as error:
                    yield error
                else:
                    fingerprints[photo.image_id] = fingerprints[photo.image_id] or str(
                        measures.fingerprint
                    )
                    yield data

    with atomic_folder(output) as folder, closing(_read(wanted, origin)) as files:
        # Where there are fingerprints, the index stage has checked the pictures already.
        results = files if all(fingerprints.values()) else checked(files)
        write_photos(folder, _unless_any_fails(wanted, results), fingerprints)


def measure_photos(wanted: list[Wanted], origin: Origin) -> dict[int, tuple[int, int]]:
    """Each photo's upright width and height by image_id, from its header alone."""

    def measure(photo: Wanted, data: bytes | DataError) -> tuple[int, int] | DataError:
        if isinstance(data, DataError):
            return data
        try:
            width, height = open_stored(data).size
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            try:
                return photo.decode(data, photo.file_name).size
            except DataError as error:
                return error
        return (height, width) if exif_orientation(data) >= 5 else (width, height)

    with closing(_read(wanted, origin)) as files:
        return dict(_unless_any_fails(wanted, map(measure, wanted, files)))


def _read(wanted: list[Wanted], origin: Origin) -> Generator[bytes | DataError, None, None]:
    def attempt(photo: Wanted) -> bytes | DataError:
        try:
            return origin.read(photo)
        except DataError as error:
            return DataError(str(error))

    failures = 0
    with closing(map_in_threads(attempt, wanted, origin.threads)) as results:
        for result in progress(results, total=len(wanted), label="pictures", unit="files"):
            yield result
            failures += isinstance(result, DataError)
            if failures == origin.give_up_after:
                print(f"Stopped after {failures} failures; a rerun keeps the rest.")
                return


def _unless_any_fails(
    wanted: list[Wanted], results: Iterable[T | DataError]
) -> Iterator[tuple[int, T]]:
    """Each photo's result by image_id. One error names all the photos that fail."""
    problems = Problems()
    for result, photo in zip(results, wanted, strict=False):
        if isinstance(result, DataError):
            problems.add(str(result))
        elif not problems.count:
            yield photo.image_id, result
    problems.raise_any()
