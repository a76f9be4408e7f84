"""Build one validated table of expressions, whatever the source."""

from collections import Counter
from pathlib import Path
from typing import Any

from ..common.atomic import atomic_folder
from ..common.errors import DataError
from ..common.problems import Problems
from ..common.records import read_record
from ..sources.refs.layout import RECORD
from .custom import read_custom
from .official import OFFICIAL_COUNTS, count_difference, provenance
from .refer import check_rows, read_dataset
from .table import Expression, write_index


def build_index(output: Path, *, refs: Path, images: Path, seed: int) -> None:
    record = read_record(refs / RECORD, "download_refs")
    source, datasets = record["source"], record["datasets"]
    if source == "custom":
        rows, clipped = read_custom(refs / record["table"], images, seed)
        facts = {"official": False, "clipped_boxes": clipped, "unusable_expressions": 0}
    else:
        rows, facts = _read_official_format(refs, datasets, record["official"])

    # The google partition separates objects, not photos; alone, that is its protocol.
    kept = rows if datasets == ["refcocog-google"] else _without_leaks(rows)
    dropped = {
        "photos": _count_training_photos(rows) - _count_training_photos(kept),
        "expressions": len(rows) - len(kept),
    }
    kept.sort(key=lambda row: (row.split, row.image_id, row.dataset, row.ref_id, row.sentence_id))
    summary = {"source": source, "datasets": datasets, **provenance(source, datasets)}
    summary |= {"dropped": dropped, **facts}
    with atomic_folder(output) as folder:
        write_index(folder, kept, summary)
    _print_summary(kept, summary)


def _read_official_format(
    refs: Path, datasets: list[str], from_official_files: list[str]
) -> tuple[list[Expression], dict[str, Any]]:
    problems, unusable = Problems(), Problems()
    rows: list[Expression] = []
    clipped, all_official = 0, True
    for dataset in datasets:
        found = read_dataset(refs, dataset, problems)
        official = dataset in OFFICIAL_COUNTS
        if official and (difference := count_difference(found, dataset)):
            if dataset in from_official_files:
                raise DataError(f"{dataset} comes from the official files, yet its {difference}")
            print(f"{dataset} is not the official set: its {difference}.")
            official = False
        # A fault in the published data is not the user's to mend, so it must not stop the run.
        usable, count = check_rows(found, unusable if official else problems)
        rows += usable
        clipped += count
        all_official &= official
    problems.raise_any()
    facts = {"official": all_official, "clipped_boxes": clipped}
    return rows, facts | {"unusable_expressions": unusable.count}


def _without_leaks(rows: list[Expression]) -> list[Expression]:
    held_out = {row.image_id for row in rows if row.split != "train"}
    return [row for row in rows if row.split != "train" or row.image_id not in held_out]


def _count_training_photos(rows: list[Expression]) -> int:
    return len({row.image_id for row in rows if row.split == "train"})


def _print_summary(rows: list[Expression], summary: dict[str, Any]) -> None:
    photos = Counter(split for split, _ in {(row.split, row.image_id) for row in rows})
    for split, expressions in Counter(row.split for row in rows).items():
        print(f"{split}: {photos[split]:,} photos, {expressions:,} expressions")
    dropped = summary["dropped"]
    if dropped["photos"] or len(summary["datasets"]) > 1:
        print(
            f"Dropped {dropped['photos']:,} photos ({dropped['expressions']:,} expressions) "
            "from training, because they are also held out."
        )
    if summary["unusable_expressions"]:
        print(
            f"Left out {summary['unusable_expressions']:,} expressions of the official data, "
            "whose phrase or box is unusable."
        )
    if summary["clipped_boxes"]:
        print(f"Clipped {summary['clipped_boxes']:,} boxes to the edge of their picture.")
