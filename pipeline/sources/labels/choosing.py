"""Which of the user's files are the labels, and the format of each."""

import io
import re
from collections import Counter
from contextlib import redirect_stderr
from pathlib import Path, PurePosixPath
from types import ModuleType

from ...common.components import Components
from ...common.errors import DataError
from ...common.files import is_hidden
from ...index.splits import split_in_path
from ..formats import csv, excel, json_lines, yolo
from ..tables.read import read_tables
from .documents import read_head
from .errors import NotUnderstood
from .notes import note_left_out
from .other_tools import other_tool

FORMATS = Components(csv.__name__.rpartition(".")[0], Path(csv.__file__).parent)
TABLES = (csv, excel, json_lines)
# Among other files, one of these may as well be a note as the labels.
NOTE_SUFFIXES = (".txt", ".json")

Chosen = dict[str, ModuleType]  # by the file's path in the folder


def all_formats() -> list[ModuleType]:
    """Those that can tell their content come first."""
    formats = [FORMATS.load(name) for name in FORMATS.names()]
    return sorted(formats, key=lambda each: not hasattr(each, "recognises"))


def describe_formats() -> str:
    return ", ".join(sorted(each.NAME for each in all_formats()))


def has_label_suffix(name: str) -> bool:
    return any(_suffix(name) in each.SUFFIXES for each in all_formats())


def is_per_picture(label_format: ModuleType) -> bool:
    return hasattr(label_format, "folder_rows")


def wanted_files(names: list[str]) -> list[str]:
    """Those that a format may read, as labels or beside them."""
    formats = all_formats()
    return [
        name
        for name in names
        if not is_hidden(name)
        and any(_suffix(name) in each.SUFFIXES or _is_companion(name, each) for each in formats)
    ]


def choose_files(folder: Path) -> Chosen:
    formats = all_formats()
    paths = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    names = wanted_files(sorted(paths))
    if len(names) == 1:
        return _alone(folder, names[0], formats)
    names = [name for name in names if not any(_is_companion(name, each) for each in formats)]
    found = {name: each for name in names if (each := _format_of(folder / name, formats))}
    known = {n: each for n, each in found.items() if each not in TABLES or _is_table(folder / n)}
    if not known:
        return _none_known(folder, names, formats)
    beside = {
        PurePosixPath(name).with_name(each.READS_BESIDE).as_posix()
        for name, each in known.items()
        if hasattr(each, "READS_BESIDE")
    }
    names = [name for name in names if name not in beside]
    chosen = _one_set({name: each for name, each in known.items() if name not in beside})
    unknown = [name for name in names if name not in known]
    chosen |= _damaged(chosen, unknown)
    blank = {name for name in unknown if not read_head(folder / name).strip()}
    stems = {name: PurePosixPath(name).stem for name in unknown if _suffix(name) == ".txt"}
    lists = {name for name, stem in stems.items() if split_in_path(stem)}
    if yolo in chosen.values():  # An empty file marks a background, unless it is a list as val.txt.
        chosen |= {n: yolo for n in blank & stems.keys() if not (n in lists and stems[n].isalpha())}
    passed = blank | lists if any(map(is_per_picture, chosen.values())) else blank
    others = [name for name in names if name not in chosen and name not in passed]
    if others:
        note_left_out("data.annotations", len(others), f"other files, such as {others[0]}")
    return {name: chosen[name] for name in sorted(chosen, key=_by_number)}


def _by_number(name: str) -> str:
    """10.txt goes after 9.txt, so that files which are added later are rows at the end."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def path_splits(chosen: Chosen) -> dict[str, str | None]:
    """The split that each file's path names, if they name several between them."""
    splits = {
        name: split_in_path(name.rpartition("/")[0] if is_per_picture(each) else name)
        for name, each in chosen.items()
    }
    return splits if len(set(splits.values()) - {None}) > 1 else {}


def _format_of(path: Path, formats: list[ModuleType]) -> ModuleType | None:
    candidates = (each for each in formats if path.suffix.lower() in each.SUFFIXES)
    return next((f for f in candidates if not hasattr(f, "recognises") or f.recognises(path)), None)


def _is_table(path: Path) -> bool:
    try:
        with redirect_stderr(io.StringIO()):
            read_tables(path)
    except DataError as error:
        return not isinstance(error, NotUnderstood) and path.suffix.lower() not in NOTE_SUFFIXES
    return True


def _alone(folder: Path, name: str, formats: list[ModuleType]) -> Chosen:
    if label_format := _format_of(folder / name, formats):
        return {name: label_format}
    raise DataError(
        other_tool(name, folder / name)
        or f"{name} is none of {describe_formats()}; it starts {read_head(folder / name)[:80]!r}"
    )


def _none_known(folder: Path, names: list[str], formats: list[ModuleType]) -> Chosen:
    """The likeliest file is read, so that its format says what is wrong with it."""
    if not names:
        raise DataError(f"data.annotations holds no labels in any of {describe_formats()}")
    marked = (name for name in names if other_tool(name, folder / name))
    likeliest = next(marked, None) or min(names, key=lambda name: _suffix(name) in NOTE_SUFFIXES)
    return _alone(folder, likeliest, formats)


def _one_set(known: Chosen) -> Chosen:
    """One file, a file for each split, or a file for each picture. An old copy must not join in."""
    formats = set(known.values())
    if any(map(is_per_picture, formats)):
        is_one_set = len(formats) == 1
    else:
        is_one_set = len(known) in (1, len(set(path_splits(known).values()) - {None}))
    if is_one_set:
        return known
    tables = {n: f for n, f in known.items() if f in TABLES and _suffix(n) not in NOTE_SUFFIXES}
    if len(tables) == 1:
        return tables
    counts = Counter(each.NAME for each in known.values())
    held = ", ".join(f"{count:,} in {name}" for name, count in counts.items())
    shown = sorted(known, key=lambda name: is_per_picture(known[name]))[:4]
    raise DataError(
        f"data.annotations holds several label files ({held}), such as {', '.join(shown)}. Name "
        "one of them, or a folder with one for each split or one for each picture"
    )


def _damaged(chosen: Chosen, unknown: list[str]) -> Chosen:
    """Files that belong to the set by their place. Read as it is, they are named as faults."""
    example, label_format = next(iter(chosen.items()))
    alike = [name for name in unknown if _suffix(name) == _suffix(example)]
    if is_per_picture(label_format):
        folders = {name.rpartition("/")[0] for name in chosen}
        alike = [n for n in alike if n.rpartition("/")[0] in folders]
        return {name: label_format for name in alike if _suffix(name) not in NOTE_SUFFIXES}
    splits = {split_in_path(name) for name in chosen}
    lacking = [name for name in alike if split_in_path(name) not in {None, *splits}]
    return {} if None in splits else dict.fromkeys(lacking, label_format)


def _is_companion(name: str, label_format: ModuleType) -> bool:
    return hasattr(label_format, "COMPANIONS") and bool(re.search(label_format.COMPANIONS, name))


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
