"""Traces a host's two functions into ONNX graphs."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn

from model.bundle import contents
from model.bundle.runtime import ERRORS_ONLY, onnxruntime
from model.host import Host
from model.inputs import Batch, Patches
from model.prediction.evidence import answer_tensors
from model.prediction.objects import DETECTIONS
from stages.tools.bundling.operators import OPSET, TRANSLATIONS

Arrays = Mapping[str, np.ndarray]
Tensors = dict[str, Tensor]
# Of each input, the axis whose length varies, where that is not the second.
VARYING_AXES = {"rows": 0, "columns": 0, "grids": None, "margins": None, "quotas": None}
Function = Callable[[Host, Tensors], Tensors]


class _Traced(nn.Module):
    def __init__(self, host: Host, function: Function) -> None:
        super().__init__()
        self.host, self.function = host, function

    def forward(self, inputs: Tensors) -> Tensors:
        return self.function(self.host, inputs)


@torch.no_grad()
def write_graphs(folder: Path, host: Host, picture: Arrays, phrase: Arrays) -> None:
    """From the inputs of one picture and one phrase, in which no size that varies may be 1."""
    seen, asked = ({n: torch.from_numpy(a) for n, a in each.items()} for each in (picture, phrase))
    features = _write(folder / contents.PICTURE_GRAPH, host, _read_picture, seen)
    features = {n: each.contiguous() for n, each in features.items() if n not in DETECTIONS}
    del seen[contents.PIXELS]
    _write(folder / contents.PHRASE_GRAPH, host, _read_phrase, seen | features | asked)


def _read_picture(host: Host, inputs: Tensors) -> Tensors:
    return host.read_picture(Patches([], inputs[contents.PIXELS], contents.layout_in(inputs)))


def _read_phrase(host: Host, inputs: Tensors) -> Tensors:
    ids, valid = inputs[contents.TOKEN_IDS], inputs[contents.TOKEN_VALID]
    batch = Batch([], [], ids, valid, torch.zeros_like(ids[:, 0]), contents.layout_in(inputs))
    return answer_tensors(host.read_phrases(batch, inputs))


def _write(path: Path, host: Host, function: Function, inputs: Tensors) -> Tensors:
    outputs = function(host, inputs)
    axes = {name: VARYING_AXES.get(name, 1) for name in inputs}
    shapes = {
        name: None if axis is None else {axis: torch.export.Dim.AUTO} for name, axis in axes.items()
    }
    with quietly(), TemporaryDirectory(dir=path.parent) as draft:
        program = torch.export.export(
            _Traced(host, function).eval(), (inputs,), dynamic_shapes=(shapes,)
        )
        torch.onnx.export(
            program,
            f=Path(draft, path.name),
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            optimize=False,  # `_simplify` does it in a fraction of the time
            verbose=False,
        )
        _simplify(Path(draft, path.name), path)
    return outputs


def _simplify(source: Path, target: Path) -> None:
    """Fold constants now, and not at each start. This level keeps to standard operators."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    weights = "session.optimized_model_external_initializers_file_name"
    options.add_session_config_entry(weights, f"{target.name}.data")
    options.add_session_config_entry("session.disable_prepacking", "1")
    # The quantiser takes a MatMul, and not the Gemm that it would become.
    onnxruntime.InferenceSession(
        source, options, ["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"]
    )


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter remarks on every constant and on packages that we do not use."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
