"""The user's own labels, in any format that formats/ has a module for."""

import io
import re
import shutil
from collections.abc import Iterator
from contextlib import redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory

from ..common.disk import size_on_disk
from ..common.errors import DataError
from ..common.files import FileSet, check_size, open_files
from ..index.finding import PictureFinder
from ..index.rows import BadRow, Row
from ..index.splits import TRAIN_BELOW, split_in_path
from .common.footprint import Footprint, sample_pictures
from .common.source import Source
from .labels.choosing import choose_files, describe_formats, has_label_suffix, wanted_files
from .labels.other_tools import REFER_PICKLE, other_tool
from .labels.placing import add_embedded_pictures, with_picture_folders
from .labels.reading import read_rows

LABELS = "labels"


class Custom(Source):
    def fetch(self, folder: Path) -> None:
        """Copy the label files as they are. The index stage reads them, with the pictures."""
        annotations, target = self.data.annotations, folder / LABELS
        target.mkdir()
        if annotations.is_file():
            if message := other_tool(annotations.name):
                raise DataError(message)
            if has_label_suffix(annotations.name):
                check_size(annotations.stat().st_size, str(annotations))
                shutil.copyfile(annotations, target / annotations.name.lstrip(".~"))
                return
        expected = f"a file, folder or zip of labels ({describe_formats()})"
        with open_files(
            annotations, setting="data.annotations", source=self.data.source, expected=expected
        ) as files:
            # Its instances.json would pass for COCO labels, with no expression in them.
            refs = [name for name in files.names if re.search(REFER_PICKLE, name)]
            if refs and f"{refs[0][:-2]}.json" not in files.names:
                raise DataError(other_tool(refs[0]))
            for name in wanted_files(files.names):
                # A zip's member may have any name, and must stay in `target`.
                parts = [part for part in name.split("/") if part != ".." and ":" not in part[:2]]
                copy = target.joinpath(*parts)
                copy.parent.mkdir(parents=True, exist_ok=True)
                files.copy(name, copy)

    def rows(self, folder: Path) -> Iterator[Row | BadRow]:
        chosen = choose_files(folder / LABELS)
        rows = read_rows(folder / LABELS, chosen, self.data.phrase_from)
        with self.open_images(folder) as files:
            return with_picture_folders(rows, chosen, files.pictures())

    def open_images(self, folder: Path) -> FileSet:
        files = super().open_images(folder)
        add_embedded_pictures(files, folder / LABELS)
        return files

    def footprint(self) -> Footprint:
        """Only the pictures that the labels name count, and their folder may hold far more."""
        # What the format has to say about the file, the index stage prints.
        with TemporaryDirectory() as scratch, redirect_stderr(io.StringIO()):
            folder = Path(scratch)
            self.fetch(folder)
            annotations = size_on_disk(folder)
            splits = {row.image: row.split for row in self.rows(folder) if isinstance(row, Row)}
            with self.open_images(folder) as files:
                found = PictureFinder(files).find_all(splits)
                named = {n: splits[typed] for typed, n in found.items() if isinstance(n, str)}
                pictures = sample_pictures(files, list(named))
        shares = (split_in_path(s) == "train" if s else TRAIN_BELOW for s in named.values())
        training = round(sum(shares))
        return Footprint(0, annotations, training, len(named) - training, *pictures)
