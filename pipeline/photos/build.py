"""Gather just the pictures that the index names."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ..common.atomic import atomic_folder
from ..common.errors import DataError
from ..common.files import FileSet, open_files
from ..common.parallel import DECODING_THREADS, map_in_threads
from ..common.problems import Problems
from ..common.progress import progress
from ..index.table import read_summary
from ..sources.descriptions import (
    CocoDescription,
    DemoDescription,
    is_description,
    read_description,
)
from ..transfer.cache import cached_archive, fetch_archive
from ..transfer.mirrors import Downloader
from .origins import Origin, local_coco, own_pictures, remote_coco, rendered
from .store import write_photos
from .wanted import Wanted, read_wanted

# By then the server is down or wrong, and trying every other photo would take hours.
FAILED_DOWNLOADS_BEFORE_GIVING_UP = 16


def build_photos(output: Path, *, index: Path, images: Path, seed: int) -> None:
    source = read_summary(index)["source"]
    wanted = read_wanted(index)
    if source == "demo":
        demo = read_description(images, DemoDescription, setting="data.images", source=source)
        _store(output, wanted, rendered(demo, seed), threads=1)
    elif source != "custom" and is_description(images):
        coco = read_description(images, CocoDescription, setting="data.images", source=source)
        _download(output, wanted, coco)
    else:
        expected = "a folder or zip archive of pictures"
        with open_files(images, setting="data.images", source=source, expected=expected) as files:
            origin = own_pictures(files) if source == "custom" else local_coco(files)
            _store(output, wanted, origin, DECODING_THREADS)


def _download(output: Path, wanted: list[Wanted], coco: CocoDescription) -> None:
    archive = None
    if coco.zip and coco.fetch == "zip":
        archive = fetch_archive("COCO's photos", coco.zip, coco.transfer)
    elif coco.zip:
        archive = cached_archive(coco.zip)
    if archive:
        with FileSet(archive) as files:
            _store(output, wanted, local_coco(files), DECODING_THREADS)
        return
    with Downloader(coco.transfer) as downloader:
        origin = remote_coco(coco, downloader)
        _store(output, wanted, origin, coco.connections, FAILED_DOWNLOADS_BEFORE_GIVING_UP)


def _store(
    output: Path, wanted: list[Wanted], origin: Origin, threads: int, give_up_at: int | None = None
) -> None:
    problems = Problems()

    def attempt(photo: Wanted) -> tuple[int, bytes | DataError]:
        try:
            return photo.image_id, origin(photo)
        except DataError as error:
            return photo.image_id, error

    def gathered() -> Iterator[tuple[int, bytes]]:
        with closing(map_in_threads(attempt, wanted, threads)) as results:
            shown = progress(results, total=len(wanted), label="pictures", unit="files")
            for image_id, result in shown:
                if isinstance(result, DataError):
                    problems.add(str(result))
                elif not problems.count:
                    yield image_id, result
                if problems.count == give_up_at:
                    print(f"Stopped after {give_up_at} failed downloads; a rerun keeps the rest.")
                    return

    with atomic_folder(output) as folder:
        write_photos(folder, gathered())
        problems.raise_any()
