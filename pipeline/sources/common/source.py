"""What the data stages ask of a source, with defaults that suit a plain list of rows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...common.atomic import atomic_folder
from ...common.data_config import CONTENT_IDS, SOURCES, DataConfig
from ...common.errors import DataError
from ...common.files import FileSet, open_files
from ...common.records import write_record
from ...common.workers import LOCAL, Workers
from ...index.from_rows import labels_from_rows
from ...index.rows import BadRow, Row
from ...index.table import Labels
from ...photos.origin import Origin, indexed_files
from .footprint import Footprint

RECORD = "source.json"


class Source:
    """Subclass it in pipeline/sources/NAME.py. Only `rows` is required.

    Each stage makes its own instance, so whatever `fetch` leaves for the others goes in `folder`.
    """

    credit = "Pictures and annotations supplied by whoever built these shards."
    licence = "Not stated; ask the owner."
    # Whose numbering `image_id` follows.
    id_space = CONTENT_IDS
    # Whether shards.crop and shards.flip are on when unset. Their sentence rules know only
    # English and everyday photos.
    crop_and_flip = False
    workers = LOCAL  # `load_source` sets it

    def __init__(self, data: DataConfig) -> None:
        self.data = data

    def fetch(self, folder: Path) -> None:
        """Download, copy or generate the annotations into the empty `folder`."""

    def rows(self, folder: Path) -> Iterable[Row | BadRow]:
        """One row for each phrase. The index checks them, and splits those that name no split."""
        raise DataError(f"pipeline/sources/{self.data.source}.py: its class needs a method rows")

    def images(self, folder: Path) -> Path:
        """The folder or zip archive in which the rows' pictures lie."""
        return self.data.images

    def footprint(self) -> Footprint | None:
        """A quick estimate, before anything is fetched, for the check of disk space."""
        return None

    def datasets(self) -> list[str]:
        return [self.data.source]

    def labels(self, folder: Path) -> Labels:
        """A benchmark with its own ids, sizes and protocol overrides this and `origin`."""
        with self.open_images(folder) as files:
            return labels_from_rows(self.rows(folder), files, self.data, self.workers)

    @contextmanager
    def origin(self, folder: Path) -> Iterator[Origin]:
        """How to get the bytes of each picture that the index names."""
        with self.open_images(folder) as files:
            yield indexed_files(files)

    def describe(self) -> dict[str, Any]:
        """The start of the index's summary. Shards publish it, so it must hold no path."""
        return {
            "source": self.data.source,
            "datasets": self.datasets(),
            "id_space": self.id_space,
            "credit": self.credit,
            "licence": self.licence,
            **({} if self.crop_and_flip else {"crop_and_flip": False}),
        }

    def open_images(self, folder: Path) -> FileSet:
        return open_files(
            self.images(folder),
            setting="data.images",
            source=self.data.source,
            expected="the folder or zip archive of your pictures",
        )


def load_source(data: DataConfig, workers: Workers = LOCAL) -> Source:
    module = SOURCES.load(data.source)
    classes = {
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Source)
        and value.__module__ == module.__name__
    }
    if len(classes) != 1:
        raise DataError(
            f"pipeline/sources/{data.source}.py must define one subclass of Source, "
            f"not {len(classes)}"
        )
    source = classes.pop()(data)
    source.workers = workers
    return source


def build_refs(output: Path, source: Source) -> None:
    with atomic_folder(output) as folder:
        source.fetch(folder)
        # DVC tracks no empty folder, and a source may have nothing to fetch.
        write_record(folder / RECORD, {"source": source.data.source})
