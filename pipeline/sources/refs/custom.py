"""Take the user's own table as it is. The index stage reads it, together with the pictures."""

import shutil
from pathlib import Path, PureWindowsPath

from ...common.errors import DataError
from ...common.files import check_size, open_files
from .layout import CSV_SUFFIXES, JSON_SUFFIXES

SUFFIXES = CSV_SUFFIXES + JSON_SUFFIXES


def gather_table(annotations: Path, folder: Path) -> str:
    """Copy the table into `folder`, and return its path there."""
    target = folder / "custom"
    target.mkdir()
    if annotations.is_file() and annotations.suffix.lower() in SUFFIXES:
        check_size(annotations.stat().st_size, str(annotations))
        shutil.copyfile(annotations, target / annotations.name)
        return f"custom/{annotations.name}"
    expected = f"a CSV or JSON Lines file ({', '.join(SUFFIXES)})"
    setting = "data.annotations"
    with open_files(annotations, setting=setting, source="custom", expected=expected) as files:
        tables = [name for name in files.names if _is_table(PureWindowsPath(name))]
        if len(tables) != 1:
            raise DataError(
                f"data.source is custom, so {setting} must be {expected} or hold exactly one; "
                f"{annotations} holds {len(tables)}"
            )
        # Its last part alone, read with either kind of slash, so that it stays in `target`.
        name = PureWindowsPath(tables[0]).name
        with files.open(tables[0]) as source, (target / name).open("wb") as copy:
            shutil.copyfileobj(source, copy)
    return f"custom/{name}"


def _is_table(path: PureWindowsPath) -> bool:
    # Among other files, a .txt or .json is more likely a note than the table.
    return path.suffix.lower() in (".csv", ".tsv", ".jsonl") and not path.name.startswith(".")
