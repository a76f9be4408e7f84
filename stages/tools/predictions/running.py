"""Answers `tobvg predict`'s questions, and draws the answers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from model.prediction.calibration import Prediction
from pipeline.common.progress import progress
from stages.common.errors import UsageError
from stages.tools.destinations import check_new_folder, new_folder
from stages.tools.output_pictures import SUFFIXES, check_output, save_output
from stages.tools.predictions.questions import Answer, PictureFile, Question
from stages.tools.predictions.remarks import Remarks

if TYPE_CHECKING:
    from model.prediction.grounder import Grounder

PICTURES_AT_ONCE = 64
MOST_EXPLAINED = 20  # phrases on one picture: each adds up to three rows of maps


@dataclass(frozen=True)
class Options:
    out: Path | None  # a picture's file, or a batch's folder
    explain: bool
    is_batch: bool  # a table, a folder, or several pictures
    tiles: bool | int


def predict(
    questions: Sequence[Question], load: Callable[[], "Grounder"], options: Options
) -> list[Answer]:
    """The answers in the order of the questions."""
    places: dict[PictureFile, list[int]] = defaultdict(list)
    for place, question in enumerate(questions):
        places[question.file].append(place)
    texts = {file: [questions[n].text for n in own] for file, own in places.items()}
    _check_output(texts, options)
    grounder = load()
    grounder.check([question.text for question in questions], options.tiles)
    remarks = Remarks(grounder, options.tiles)
    results = _by_picture(remarks, texts)
    if options.is_batch:
        results = progress(results, total=len(texts), label="predicting", unit="pictures")

    found: dict[int, Prediction] = {}
    out = options.out
    with remarks, new_folder(out) if out and options.is_batch else nullcontext() as folder:
        for number, (file, predictions) in enumerate(results, 1):
            found.update(zip(places[file], predictions, strict=True))
            if out:
                from stages.tools.predictions.pictures import draw_answers

                explainer = grounder if options.explain else None
                drawn = draw_answers(file.source(), predictions, explainer)
                # Numbered, because pictures in different folders may share a name.
                name = f"{number:05}-{file.path.stem[:50]}.png"
                save_output(drawn, folder / name if folder else out)
    return [(question, found[place]) for place, question in enumerate(questions)]


def _check_output(texts: dict[PictureFile, list[str]], options: Options) -> None:
    out = options.out
    if out and options.is_batch:
        if out.suffix.lower() in SUFFIXES:
            raise UsageError(
                f"with several pictures, a folder or a table, --out names a folder, not {out}"
            )
        check_new_folder(out)
    elif out and out.exists() and any(out.samefile(file.path) for file in texts):
        raise UsageError(f"--out {out} is the picture itself; choose another name")
    elif out:
        check_output(out)
    for (path, _), own in texts.items():
        if options.explain and len(own) > MOST_EXPLAINED:
            raise UsageError(
                f"--explain draws up to {MOST_EXPLAINED} phrases a picture; {path} has {len(own)}"
            )


def _by_picture(
    remarks: Remarks, texts: dict[PictureFile, list[str]]
) -> Iterator[tuple[PictureFile, list[Prediction]]]:
    files, at_once = list(texts), 1 if remarks.tiles else PICTURES_AT_ONCE
    for start in range(0, len(files), at_once):
        some = files[start : start + at_once]
        predictions = remarks.predict([f.source() for f in some], [texts[f] for f in some])
        yield from zip(some, predictions, strict=True)
