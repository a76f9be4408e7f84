"""Gather the annotations of any source into one folder."""

from collections.abc import Sequence
from pathlib import Path

from ..atomic import atomic_folder
from ..demo.annotations import write_demo
from ..descriptions import DemoDescription, read_description, require_path
from ..records import write_record
from .layout import RECORD
from .refer import copy_dataset


def build_refs(
    output: Path, *, source: str, datasets: Sequence[str], annotations: Path, seed: int
) -> None:
    require_path(annotations, "data.annotations")
    chosen = [source] if source in ("demo", "custom") else sorted(set(datasets))
    official = []
    with atomic_folder(output) as folder:
        if source == "demo":
            demo = read_description(
                annotations, DemoDescription, setting="data.annotations", source=source
            )
            write_demo(demo, seed, folder)
        else:
            for dataset in chosen:
                if copy_dataset(annotations, dataset, folder, alone=len(chosen) == 1):
                    official.append(dataset)
        write_record(folder / RECORD, {"source": source, "datasets": chosen, "official": official})
