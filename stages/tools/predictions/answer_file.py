"""The file of `--jsonl`: an answer a line, with the ids of the model and picture behind it."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO, NamedTuple

from filelock import FileLock, Timeout

from model.prediction.calibration import Prediction
from stages.common.errors import UsageError
from stages.tools.destinations import check_destination, ignore_in_git

LINE_START = b'{"model_id": "'
OTHER_FILE = "choose another file for --jsonl"


class Done(NamedTuple):
    number: int  # of its line
    model_id: str
    picture_id: int
    image: str
    text: str


class AnswerFile:
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path, self._file = path, file

    def read(self) -> Iterator[Done]:
        """The whole lines. Once the caller has accepted them all, a torn last one is dropped."""
        self._file.seek(0)
        for number, line in enumerate(self._file, 1):
            # A crash leaves the start of a line, and a power cut may leave zeros.
            if not line.endswith(b"\n") and LINE_START.startswith(
                line.rstrip(b"\0")[: len(LINE_START)]
            ):
                self._file.truncate(self._file.tell() - len(line))
                return
            if not line.strip():
                continue
            try:
                answer = json.loads(line[: line.index(b"\n")])
                done = Done(number, *(answer[key] for key in Done._fields[1:]))
            except (ValueError, KeyError, TypeError):
                raise UsageError(
                    f"line {number} of {self.path} is no answer of tobvg's, so the file is left "
                    f"as it is; {OTHER_FILE}"
                ) from None
            yield done

    def append(self, model_id: str, answers: Iterable[tuple[int, str, Prediction]]) -> None:
        """Each answer follows its picture's id and name."""
        lines = "".join(
            json.dumps({"model_id": model_id, "picture_id": id_, "image": image} | asdict(each))
            + "\n"
            for id_, image, each in answers
        )
        self._file.write(lines.encode())
        self._file.flush()
        os.fsync(self._file.fileno())


def check_answer_file(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise UsageError(f"--jsonl {path} must be a plain file")
    check_destination(path)


@contextmanager
def open_answer_file(path: Path) -> Iterator[AnswerFile]:
    """For one process at a time. The system frees the lock of one that is killed."""
    name = f"tobvg-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]}.lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(Path(tempfile.gettempdir(), name)).acquire(timeout=0)
    except Timeout:
        raise UsageError(f"another tobvg predict is writing {path}") from None
    with lock, path.open("a+b") as file:
        ignore_in_git(path)
        yield AnswerFile(path, file)
