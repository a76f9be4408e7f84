"""What `tobvg predict` is asked."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from model.errors import ModelError
from model.prediction.calibration import Prediction
from model.prediction.phrases import check_phrase
from model.prediction.pictures import read_file
from pipeline.common.errors import DataError
from pipeline.common.files import FileSet
from pipeline.common.parallel import DECODING_THREADS, map_in_threads
from pipeline.common.pictures import decode_picture
from pipeline.common.problems import Problems
from pipeline.common.progress import progress
from pipeline.index.finding import PictureFinder
from stages.common.errors import UsageError

Size = tuple[int, int]


class PictureFile(NamedTuple):
    path: Path  # of a zip's member: the zip's, and then its own name
    member: tuple[FileSet, str] | None = None

    def read(self) -> bytes:
        return self.member[0].read(self.member[1]) if self.member else read_file(self.path)

    def source(self) -> Path | bytes:
        """For the model to read when its turn comes."""
        return self.read() if self.member else self.path


class Row(NamedTuple):
    """A question whose picture has not been opened."""

    image: str  # as the user typed it
    file: PictureFile | str  # or the row's fault
    text: str
    place: str = ""  # in a table; it starts a message


class Question(NamedTuple):
    image: str  # as the user typed it
    file: PictureFile
    size: Size
    text: str


Answer = tuple[Question, Prediction]


def is_collection(path: Path) -> bool:
    return path.is_dir() or (path.suffix.lower() == ".zip" and path.is_file())


def from_arguments(images: Sequence[Path], phrases: Sequence[str]) -> list[Row]:
    """Every phrase, of every picture. A folder or a zip stands for all the pictures under it."""
    for phrase in phrases:
        check_phrase(phrase)
    files = (file for image in images for file in _pictures_in(image))
    return [Row(str(file.path), file, phrase) for file in files for phrase in phrases]


def from_table(table: Path, images: Path | None) -> Iterator[Row]:
    from pipeline.sources.tables.read import read_tables  # slow to import

    lines = [
        (f"{table.name}, {f'sheet {sheet}, ' if sheet else ''}row {line.number}: ", line)
        for sheet, each in read_tables(table, boxes=False).items()
        for line in each.rows
    ]
    names = (str(line.cells["image"]) for _, line in lines if "image" in line.cells)
    files = _find(list(dict.fromkeys(names)), images or table.parent)
    for place, line in lines:
        image, text = (str(line.cells.get(column, "")) for column in ("image", "text"))
        try:
            if line.fault or not image:
                raise DataError(line.fault or "it names no image")
            check_phrase(text)
            if isinstance(file := files[image], DataError):
                raise file
            yield Row(image, file, text, place)
        except (ModelError, DataError) as error:
            yield Row(image, str(error), text, place)


def checked(rows: Sequence[Row]) -> list[Question]:
    """Name every fault at once, before the model is loaded."""
    sizes = _measure(row.file for row in rows if isinstance(row.file, PictureFile))
    faults, questions, problems = [], [], Problems()
    for image, file, text, place in rows:
        if isinstance(file, str):
            faults.append(place + file)
        elif isinstance(size := sizes[file], str):
            faults.append(place + size)
        else:
            questions.append(Question(image, file, size, text))
    for fault in dict.fromkeys(faults):
        problems.add(fault)
    problems.raise_any()
    return questions


def _pictures_in(path: Path) -> list[PictureFile]:
    if not is_collection(path):
        return [PictureFile(path)]
    files = FileSet(path)
    if not files.pictures():
        raise UsageError(f"{path} holds no picture")
    return [_picture_file(files, name) for name in files.pictures()]


def _find(names: list[str], root: Path) -> dict[str, PictureFile | DataError]:
    """A path that exists is taken as it is, even outside `root`; others as in training."""
    if not is_collection(root):
        raise UsageError(f"--images {root} is not a folder or a zip archive")
    paths = {name: root / name.replace("\\", "/") for name in names}
    # Path.is_file raises for a name that is too long.
    exist = {n: PictureFile(p) for n, p in paths.items() if os.path.isfile(p)}  # noqa: PTH113
    if len(exist) == len(names):
        return {**exist}
    files = FileSet(root)
    found = PictureFinder(files).find_all(names)
    return {
        typed: exist.get(typed) or (_picture_file(files, name) if isinstance(name, str) else name)
        for typed, name in found.items()
    }


def _picture_file(files: FileSet, name: str) -> PictureFile:
    return PictureFile(files.path / name, None if files.path.is_dir() else (files, name))


def _measure(files: Iterable[PictureFile]) -> dict[PictureFile, Size | str]:
    """Each picture's size, or its fault. All are opened now, so that none ends a run half way."""

    def measure(file: PictureFile) -> Size | str:
        try:
            return decode_picture(file.read(), str(file.path)).size
        except (ModelError, DataError) as error:
            return str(error)

    distinct = list(dict.fromkeys(files))
    sizes: Iterable[Size | str] = map_in_threads(measure, distinct, DECODING_THREADS)
    if len(distinct) > 1:
        sizes = progress(sizes, total=len(distinct), label="checking", unit="pictures")
    return dict(zip(distinct, sizes, strict=True))
