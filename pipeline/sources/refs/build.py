"""Gather the annotations of any source into one folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...common.atomic import atomic_folder
from ...common.errors import DataError
from ...common.records import write_record
from ..descriptions import DemoDescription, read_description
from ..scenes.annotations import write_demo
from .custom import gather_table
from .layout import RECORD
from .refer import gather_refer


def build_refs(
    output: Path, *, source: str, datasets: Sequence[str], annotations: Path, seed: int
) -> None:
    record: dict[str, Any] = {"source": source, "datasets": [source], "official": []}
    with atomic_folder(output) as folder:
        if source == "demo":
            demo = read_description(
                annotations, DemoDescription, setting="data.annotations", source=source
            )
            write_demo(demo, seed, folder)
        elif source == "custom":
            record["table"] = gather_table(annotations, folder)
        else:
            record["datasets"] = sorted(set(datasets))
            record["official"] = _gather(source, record["datasets"], annotations, folder)
        write_record(folder / RECORD, record)


def _gather(source: str, datasets: list[str], annotations: Path, folder: Path) -> list[str]:
    """Gather each dataset, and return those that came from the official files."""
    if not datasets:
        raise DataError(f"data.source is {source}, so data.datasets must name a dataset")
    gather = gather_refer
    if source == "hub":
        from .hub import gather_hub

        gather = gather_hub
    alone = len(datasets) == 1
    return [name for name in datasets if gather(annotations, name, folder, alone=alone)]
