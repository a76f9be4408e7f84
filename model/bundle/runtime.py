"""ONNX Runtime, with its telemetry off. Import it from here."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

# Its official builds report to Microsoft, unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

Arrays = dict[str, np.ndarray]
ERRORS_ONLY = 3


class Graph:
    def __init__(self, path: Path, providers: Sequence[str], *, packed: bool) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = ERRORS_ONLY
        # The export has simplified the graph. To look for more takes a second, and gains nothing.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", str(int(not packed)))
        # As torch does. Zero is a thread for each core.
        options.intra_op_num_threads = int(
            os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0
        )
        # Or the idle graph's threads would take cores from the other's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(path, options, list(providers))

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> Arrays:
        session = self._session
        outputs = session.run(None, {each.name: arrays[each.name] for each in session.get_inputs()})
        return dict(zip((each.name for each in session.get_outputs()), outputs, strict=True))
