"""Gather just the pictures that the index names."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ..common.atomic import atomic_folder
from ..common.errors import DataError
from ..common.fingerprints import take_fingerprint
from ..common.parallel import map_in_threads
from ..common.problems import Problems
from ..common.progress import progress
from ..index.table import read_fingerprints, write_fingerprints
from .origin import Origin
from .store import write_photos
from .wanted import Wanted, read_wanted


def build_photos(output: Path, index: Path, origin: Origin) -> None:
    wanted = read_wanted(index)
    fingerprints = read_fingerprints(index)
    problems = Problems()

    def attempt(photo: Wanted) -> tuple[int, bytes | DataError]:
        try:
            data = origin.read(photo)
            if photo.image_id not in fingerprints:  # or the index stage has decoded it already
                picture = photo.decode(data, photo.file_name)
                fingerprints[photo.image_id] = str(take_fingerprint(data, picture))
            return photo.image_id, data
        except DataError as error:
            return photo.image_id, error

    def gathered() -> Iterator[tuple[int, bytes]]:
        with closing(map_in_threads(attempt, wanted, origin.threads)) as results:
            shown = progress(results, total=len(wanted), label="pictures", unit="files")
            for image_id, result in shown:
                if isinstance(result, DataError):
                    problems.add(str(result))
                elif not problems.count:
                    yield image_id, result
                if problems.count == origin.give_up_after:
                    print(f"Stopped after {problems.count} failures; a rerun keeps the rest.")
                    return

    with atomic_folder(output) as folder:
        write_photos(folder, gathered())
        problems.raise_any()
        write_fingerprints(folder, {each.image_id: fingerprints[each.image_id] for each in wanted})
