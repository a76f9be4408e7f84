"""What `tobvg predict` is asked, checked in full before the model is loaded."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from model.errors import ModelError
from model.pictures import open_picture
from model.preprocessing import check_phrase
from pipeline.common.problems import Problems
from pipeline.common.progress import progress
from pipeline.sources.tables.read import read_table


class Question(NamedTuple):
    image: str  # as the user typed it
    path: Path
    text: str


def from_arguments(images: Sequence[Path], phrases: Sequence[str]) -> list[Question]:
    """Every phrase, of every picture."""
    for phrase in phrases:
        check_phrase(phrase)
        # Python stands these in for the bytes of an argument that it cannot decode.
        if re.search("[\udc80-\udcff]", phrase):
            raise ModelError(
                f"the phrase {phrase[:40]!r} is not UTF-8; check the terminal's encoding"
            )
    problems = Problems()
    for image in images:
        try:
            open_picture(image)
        except ModelError as error:
            problems.add(str(error))
    problems.raise_any()
    return [Question(str(image), image, phrase) for image in images for phrase in phrases]


def from_table(table: Path, images: Path | None) -> list[Question]:
    """One question a row. Each picture is opened now, so that none ends a long run half way."""
    rows, problems = read_table(table, boxes=False).rows, Problems()
    questions, readable = [], set()
    for row in progress(rows, total=len(rows), label="checking", unit="rows"):
        image, text = (str(row.cells.get(column, "")) for column in ("image", "text"))
        path = (images or table.parent) / image.replace("\\", "/")
        try:
            if row.fault or not image:
                raise ModelError(row.fault or "it names no image")
            check_phrase(text)
            if path not in readable:
                open_picture(path)
                readable.add(path)
        except ModelError as error:
            problems.add(f"{table.name}, row {row.number}: {error}")
        questions.append(Question(image, path, text))
    problems.raise_any()
    return questions
