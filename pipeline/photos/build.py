"""Gather just the pictures that the index names."""

from collections.abc import Iterator
from pathlib import Path

from ..atomic import atomic_folder
from ..descriptions import DemoDescription, read_description, require_path
from ..errors import DataError
from ..files import FileSet
from ..index.table import read_summary
from ..parallel import DECODING_THREADS, map_in_threads
from ..problems import Problems
from ..progress import progress
from .origins import Origin, local_coco, rendered
from .store import write_photos
from .wanted import Wanted, read_wanted


def build_photos(output: Path, *, index: Path, images: Path, seed: int) -> None:
    require_path(images, "data.images")
    source = read_summary(index)["source"]
    wanted = read_wanted(index)
    if source == "demo":
        demo = read_description(images, DemoDescription, setting="data.images", source=source)
        _store(output, wanted, rendered(demo, seed), 1)
    else:
        with FileSet(images) as files:
            _store(output, wanted, local_coco(files), DECODING_THREADS)


def _store(output: Path, wanted: list[Wanted], origin: Origin, threads: int) -> None:
    problems = Problems()

    def attempt(photo: Wanted) -> tuple[int, bytes | DataError]:
        try:
            return photo.image_id, origin(photo)
        except DataError as error:
            return photo.image_id, error

    def gathered() -> Iterator[tuple[int, bytes]]:
        results = map_in_threads(attempt, wanted, threads)
        for image_id, result in progress(results, total=len(wanted), label="photos", unit="photo"):
            if isinstance(result, DataError):
                problems.add(str(result))
            elif not problems.count:
                yield image_id, result

    with atomic_folder(output) as folder:
        write_photos(folder, gathered())
        problems.raise_any()
