"""`tobvg predict --jsonl`: writes as it goes, passes over bad pictures, and continues."""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from model import storage
from model.errors import ModelError
from model.prediction.calibration import Prediction
from model.prediction.grounder import Grounder
from model.prediction.pictures import UNNAMED
from model.prediction.untrained import is_untrained
from pipeline.common.errors import DataError
from pipeline.common.files import file_digest
from pipeline.common.pictures import content_id
from pipeline.common.progress import progress
from pipeline.common.version import VERSION
from stages.common.errors import UsageError
from stages.tools.predictions.answer_file import OTHER_FILE, AnswerFile, open_answer_file
from stages.tools.predictions.questions import PictureFile, Row
from stages.tools.predictions.remarks import Remarks
from stages.tools.predictions.running import PICTURES_AT_ONCE

CPU_PICTURES_AT_ONCE = 4  # all that an interruption can lose
MODEL_SUFFIXES = (".json", ".safetensors", ".py")
Waiting = dict[PictureFile, list[Row]]


def write_answers(
    path: Path, rows: Sequence[Row], grounder: Grounder, name: str, tiles: bool | int
) -> None:
    """A bad picture gets no line, so a rerun tries it again."""
    waiting: Waiting = defaultdict(list)
    for row in rows:
        if isinstance(row.file, PictureFile):
            waiting[row.file].append(row)
    grounder.check([row.text for own in waiting.values() for row in own], tiles)
    model_id = _model_id(name, grounder.precision, tiles)
    is_on_cpu = next(grounder.host.parameters()).is_cpu
    at_once = 1 if tiles else CPU_PICTURES_AT_ONCE if is_on_cpu else PICTURES_AT_ONCE

    with open_answer_file(path) as file, Remarks(grounder, tiles) as remarks:
        if count := _strike_answered(file, model_id, waiting):
            print(f"Continuing {path}, which has {count:,} answers.", file=sys.stderr)
        for row in rows:
            if isinstance(row.file, str):
                _report(row.place + row.file)
        left = [picture for picture, own in waiting.items() if own]
        for some in _in_groups(left, at_once, done=len(waiting) - len(left)):
            answers = list(_answer(remarks, {picture: waiting[picture] for picture in some}))
            file.append(model_id, answers)
            count += len(answers)
    if count < len(rows):
        raise UsageError(
            f"{len(rows) - count:,} question(s) were skipped, as reported above. The other "
            f"{count:,} answers are in {path}, and a rerun tries only the skipped ones"
        )
    print(f"All {count:,} answers are in {path}.", file=sys.stderr)


def _model_id(name: str, precision: str, tiles: bool | int) -> str:
    """It covers the model's contents, and all else that changes an answer but its question."""
    parts = [VERSION, precision, str(tiles)]
    if not is_untrained(name):
        folder = storage.locate(name)
        files = (each for each in folder.rglob("*") if each.suffix in MODEL_SUFFIXES)
        parts += sorted(file_digest(each, "sha256") for each in files)
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]


def _strike_answered(file: AnswerFile, model_id: str, waiting: Waiting) -> int:
    """Count the file's lines and take their rows out. Each must still be a true answer."""
    pictures = {row.image: picture for picture, own in waiting.items() for row in own}
    count, last, its_id = 0, None, 0
    for done in file.read():
        where = f"line {done.number} of {file.path}"
        if done.model_id != model_id:
            raise UsageError(
                f"{where} is from another model, other settings or another release; {OTHER_FILE}"
            )
        picture = pictures.get(done.image)
        own = waiting[picture] if picture else []
        row = next((row for row in own if (row.image, row.text) == (done.image, done.text)), None)
        if not (picture and row):
            raise UsageError(
                f"{where} answers {done.text[:60]!r} on {done.image!r}, which is not asked now; "
                f"repeat the first command, or {OTHER_FILE}"
            )
        if picture != last:  # a picture's lines lie together
            last, its_id = picture, content_id(picture.read())
        if done.picture_id != its_id:
            raise UsageError(
                f"{done.image} has changed since {where} was written; delete that picture's "
                f"lines, or {OTHER_FILE}"
            )
        own.remove(row)
        count += 1
    return count


def _in_groups(left: list[PictureFile], size: int, done: int) -> Iterator[list[PictureFile]]:
    some: list[PictureFile] = []
    shown = progress(left, total=done + len(left), label="predicting", unit="pictures", start=done)
    for number, picture in enumerate(shown, 1):
        some.append(picture)
        if len(some) == size or number == len(left):
            yield some
            some = []


def _answer(remarks: Remarks, asked: Waiting) -> Iterable[tuple[int, str, Prediction]]:
    """Each file is read once, so that an id is that of the bytes which were answered."""
    try:
        contents = [picture.read() for picture in asked]
        found = remarks.predict(contents, [[row.text for row in own] for own in asked.values()])
    except (ModelError, DataError) as error:
        if len(asked) > 1:
            return [each for item in asked.items() for each in _answer(remarks, dict([item]))]
        [(picture, (row, *_))] = asked.items()
        _report(row.place + str(error).replace(UNNAMED, str(picture.path), 1))
        return []
    return [
        (content_id(data), row.image, prediction)
        for data, own, predictions in zip(contents, asked.values(), found, strict=True)
        for row, prediction in zip(own, predictions, strict=True)
    ]


def _report(fault: str) -> None:
    print(f"skipped: {fault}", file=sys.stderr, flush=True)
