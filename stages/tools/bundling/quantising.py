"""Stores a graph's large weights in 8 bits."""

import math
import shutil
from pathlib import Path

import onnx

from model.bundle import runtime  # noqa: F401  (first, which turns the telemetry off)
from stages.tools.bundling.graphs import quietly

# isort: split
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

FEWEST_WEIGHTS = 2**17  # a smaller layer is a head's, which saves little and places the box
# Each block of a weight has its own scale, and so has each of the input, whose few very large
# channels would otherwise take the whole range.
BLOCK, IN_INT8 = 128, 4


def quantise(path: Path) -> None:
    model = onnx.load(path)
    large = {
        each.name for each in model.graph.initializer if math.prod(each.dims) >= FEWEST_WEIGHTS
    }
    tables = [n.name for n in model.graph.node if n.op_type == "Gather" and n.input[0] in large]
    small = [node.name for node in model.graph.node if large.isdisjoint(node.input)]
    weights = path.with_name(f"{path.name}.data")
    with quietly():
        if tables:
            quantize_dynamic(model, path, ["Gather"], nodes_to_quantize=tables)
            model = onnx.load(path)
        layers = MatMulNBitsQuantizer(
            model, 8, BLOCK, is_symmetric=True, accuracy_level=IN_INT8, nodes_to_exclude=small
        )
        layers.process()
    weights.unlink(missing_ok=True)
    onnx.save(layers.model.model, path, save_as_external_data=True, location=weights.name)
    shutil.copymode(path, weights)  # onnx leaves it readable by its owner alone
