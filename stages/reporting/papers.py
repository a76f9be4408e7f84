"""The papers' published figures, for the report and the studies."""

from functools import cache
from pathlib import Path
from typing import Any

from stages.common.params import read_yaml

PAPERS = Path(__file__).with_name("papers.yaml")


@cache
def read_papers() -> dict[str, Any]:
    return read_yaml(PAPERS)
