"""The small versioned JSON files in which one data stage describes its output to the next."""

import json
from pathlib import Path
from typing import Any

from .errors import DataError

FORMAT = 1


def write_record(path: Path, record: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, **record}, indent=2)
    path.write_text(text + "\n", encoding="utf-8", newline="\n")


def read_record(path: Path, stage: str) -> dict[str, Any]:
    """Read the record that `stage` wrote, without its format number."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        version = record["format"]
    except FileNotFoundError as error:
        raise DataError(f"{path} is missing: run the {stage} stage first") from error
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"{path} is damaged: rerun the {stage} stage") from error
    if version != FORMAT:
        raise DataError(f"{path} has format {version}; this tobvg reads format {FORMAT}")
    del record["format"]
    return record
