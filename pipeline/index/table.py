"""The index on disk: one Parquet table of expressions, and a summary."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..common.errors import DataError
from ..common.records import read_record, write_record
from ..common.spill import Spill, Spilled

if TYPE_CHECKING:
    from datasets import Dataset

TABLE = "expressions.parquet"
SUMMARY = "summary.json"
PICTURES = "pictures.parquet"
ROWS_AT_A_TIME = 20_000

Box = tuple[float, float, float, float]
NO_OBJECT = -1  # the ref_id and ann_id of an absence
_SEGMENTATIONS = Spill()


class Expression(NamedTuple):
    dataset: str
    split: str
    image_id: int
    file_name: str
    width: int
    height: int
    ref_id: int
    ann_id: int
    category: str
    sentence_id: int
    text: str
    bbox_xyxy: Box | None  # around all of its boxes; None for an absence
    boxes_xyxy: tuple[Box, ...] | None = None  # only where there are several
    masks: tuple[str, ...] | None = None  # with shards.masks, the RLE's counts for each box


@dataclass(frozen=True, slots=True)
class Outline:
    """An object's shape, which is painted only if shards.masks asks for it."""

    segmentation: InitVar[Any]  # as in COCO: an RLE, or a list of polygons and RLEs
    full_side: int | None = None  # such as 100 for per cent; None for pixels
    orientation: int = 1  # the EXIF orientation that its labelling tool ignored
    spilled: Spilled = field(init=False, compare=False)  # It makes no two rows differ.

    def __post_init__(self, segmentation: Any) -> None:
        object.__setattr__(self, "spilled", _SEGMENTATIONS.put(segmentation))


Part = tuple[str, int, Box]  # a dataset, a ref_id and one of that object's boxes


def enclosing_box(boxes: Iterable[Sequence[float]]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def box_around(points: Iterable[Sequence[float]]) -> Box:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def full_split_name(dataset: str, split: str) -> str:
    """Datasets share `train`. A held-out split is one dataset's, as refcoco-val is."""
    return "train" if split == "train" else sys.intern(f"{dataset}-{split}")


class Objects(NamedTuple):
    """What is known of one picture by class, to write expressions and absences from."""

    boxes: Mapping[str, Sequence[Box]]
    exhaustive: bool  # no object of the set's classes lacks a box
    unsure: Sequence[str] = ()  # classes that may be there all the same
    described: bool = True  # expressions are wanted


class Labels(NamedTuple):
    """A source's checked expressions, and what the checks found."""

    expressions: list[Expression]
    clipped_boxes: int = 0
    official: bool = False  # it has the published counts
    unusable_expressions: int = 0
    splits_share_pictures: bool = False  # by the benchmark's protocol, so none is dropped
    reversed_boxes: int = 0
    # By image_id, for a source whose pictures the index has opened.
    copy_of: Mapping[int, int] = {}
    fingerprints: Mapping[int, str] = {}
    objects: Mapping[int, Objects] = {}
    classes: Mapping[str, Any] = {}  # for the summary, where the phrases are class names
    outlines: Callable[[], Mapping[Part, Outline]] = dict  # called only for masks


_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    Box | None: pa.list_(pa.float64()),
    tuple[Box, ...] | None: pa.list_(pa.list_(pa.float64())),
    tuple[str, ...] | None: pa.list_(pa.string()),
}
SCHEMA = pa.schema([(name, _TYPES[kind]) for name, kind in Expression.__annotations__.items()])
PICTURES_SCHEMA = pa.schema(
    [("image_id", pa.int64()), ("fingerprint", pa.string()), ("objects", pa.string())]
)


def write_index(
    folder: Path, rows: Sequence[Expression], summary: dict[str, Any], labels: Labels | None = None
) -> None:
    """The table of pictures is in the order in which the `labels` first name them."""
    unused = {key for key in ("boxes_xyxy", "masks") if not any(map(attrgetter(key), rows))}
    schema = pa.schema([column for column in SCHEMA if column.name not in unused])
    write_parquet(folder / TABLE, map(attrgetter(*schema.names), rows), schema)
    labels, kept = labels or Labels(list(rows)), {row.image_id for row in rows}
    ids = dict.fromkeys(row.image_id for row in labels.expressions if row.image_id in kept)
    pictures = (
        (key, labels.fingerprints.get(key), (own := labels.objects.get(key)) and json.dumps(own))
        for key in ids
    )
    write_parquet(folder / PICTURES, pictures, PICTURES_SCHEMA)
    write_record(folder / SUMMARY, summary)


def write_parquet(path: Path, rows: Iterator[tuple[Any, ...]], schema: pa.Schema) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        while some := list(islice(rows, ROWS_AT_A_TIME)):
            writer.write_table(pa.table(list(zip(*some, strict=True)), schema=schema))


def rows_of(table: pa.Table) -> Iterator[dict[str, Any]]:
    return (row for batch in table.to_batches(ROWS_AT_A_TIME) for row in batch.to_pylist())


def read_pictures(folder: Path, columns: list[str]) -> pa.Table:
    return read_parquet(folder / PICTURES, "index", columns)


def read_summary(folder: str | Path) -> dict[str, Any]:
    return read_record(Path(folder) / SUMMARY, "index")


def read_index(folder: str | Path) -> "Dataset":
    """The table, held in memory: nothing is left in the cache of `datasets` to go stale."""
    from datasets import Dataset  # Slow to import, and writing does not need it.

    return Dataset(read_table(folder))


def read_table(folder: str | Path, columns: list[str] | None = None) -> pa.Table:
    read_summary(folder)
    return read_parquet(Path(folder) / TABLE, "index", columns)


def read_parquet(path: Path, stage: str, columns: list[str] | None = None) -> pa.Table:
    try:
        return pq.ParquetFile(path).read(columns)
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{path} cannot be read ({error}): rerun the {stage} stage") from error
