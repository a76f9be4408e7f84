"""The index on disk: one Parquet table of expressions, and a summary."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..common.errors import DataError
from ..common.records import read_record, write_record

if TYPE_CHECKING:
    from datasets import Dataset

TABLE = "expressions.parquet"
SUMMARY = "summary.json"

Box = tuple[float, float, float, float]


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
    bbox_xyxy: Box


_TYPES = {str: pa.string(), int: pa.int64(), Box: pa.list_(pa.float64())}
SCHEMA = pa.schema([(name, _TYPES[kind]) for name, kind in Expression.__annotations__.items()])


def write_index(folder: Path, rows: Sequence[Expression], summary: dict[str, Any]) -> None:
    columns = {name: [getattr(row, name) for row in rows] for name in SCHEMA.names}
    pq.write_table(pa.table(columns, schema=SCHEMA), folder / TABLE)
    write_record(folder / SUMMARY, summary)


def read_summary(folder: str | Path) -> dict[str, Any]:
    return read_record(Path(folder) / SUMMARY, "index")


def read_index(folder: str | Path) -> "Dataset":
    """The table, held in memory: nothing is left in the cache of `datasets` to go stale."""
    from datasets import Dataset  # Slow to import, and writing does not need it.

    read_summary(folder)
    path = Path(folder) / TABLE
    try:
        table = pq.ParquetFile(path).read()
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{path} cannot be read ({error}): rerun the index stage") from error
    return Dataset(table)
