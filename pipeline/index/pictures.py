"""Open each picture that a source's rows name once, to check and measure it."""

from collections.abc import Iterable
from typing import NamedTuple

from ..common.errors import DataError
from ..common.files import FileSet
from ..common.fingerprints import Fingerprint
from ..common.pictures import content_id
from ..common.progress import progress
from ..common.spill import Spill, Spilled
from ..common.workers import LOCAL, Workers
from .finding import PictureFinder
from .measuring import measure_files


class Picture(NamedTuple):
    """A file with its `Measures`."""

    image_id: int  # from its bytes, so a copy under another name is the same picture
    file_name: str
    width: int
    height: int
    orientation: int
    fingerprint: Fingerprint
    lossless: bool
    sketch: Spilled


def measure_pictures(
    files: FileSet, typed_names: Iterable[str], workers: Workers = LOCAL
) -> dict[str, Picture | str]:
    """Map each name as typed to its picture, or to what is wrong with it."""
    found = PictureFinder(files).find_all(typed_names)
    if unlabelled := len(set(files.pictures()) - set(found.values())):
        print(f"{unlabelled:,} pictures in data.images have no label, and are not used.")

    def read(name: str | DataError) -> tuple[str, bytes | DataError]:
        try:
            return str(name), name if isinstance(name, DataError) else files.read(name)
        except DataError as error:
            return str(name), error

    results = measure_files(map(read, found.values()), len(found), workers)
    shown = progress(results, total=len(found), label="checking pictures", unit="files")
    sketches = Spill()
    return {
        typed: str(measures)
        if isinstance(measures, DataError)
        else Picture(content_id(data), str(name), *measures[:-1], sketches.put(measures.sketch))
        for (typed, name), (data, measures) in zip(found.items(), shown, strict=True)
    }
