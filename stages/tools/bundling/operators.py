"""ONNX for the operators that torch's exporter lacks, or translates unsafely."""

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset20

OPSET = 20
op: Any = opset20  # its annotations admit no Python constants


def stable_sort(values: Any, *, stable: bool, dim: int = -1, descending: bool = False) -> Any:
    """ONNX's TopK gives a tie to the earlier place."""
    length = op.Gather(op.Shape(values), op.Constant(value_ints=[dim]))
    return op.TopK(values, length, axis=dim, largest=descending, sorted=True)


def add_rows(sums: Any, dim: int, rows: Any, values: Any) -> Any:
    """The exporter would use ScatterND, whose threads race where an index repeats."""
    assert dim == 0 and len(values.shape) == 2
    places = op.Expand(op.Unsqueeze(rows, [1]), op.Shape(values))
    return op.ScatterElements(sums, places, values, reduction="add")


def remainder(whole_numbers: Any, divisor: Any) -> Any:
    """The exporter's takes only a constant, and ours is a picture's size."""
    return op.Mod(whole_numbers, divisor)


TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.ops.aten.sort.stable: stable_sort,
    torch.ops.aten.index_add.default: add_rows,
    torch.ops.aten.remainder.Scalar: remainder,
}
