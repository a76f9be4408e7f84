"""Writes a bundle, which appears only once it has passed its check."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image

from model.bundle.contents import PHRASE_GRAPH, PICTURE_GRAPH
from model.bundle.grounder import OnnxGrounder
from model.errors import first_line
from model.prediction.grounder import Grounder
from stages.common.errors import UsageError
from stages.tools.bundling import checking
from stages.tools.bundling.writing import write_bundle
from stages.tools.destinations import new_folder

EXPORTED_HOSTS = ("small", "tob")


def export(grounder: Grounder, out: Path, int8: bool, pictures: Sequence[Image.Image]) -> None:
    if (name := grounder.host.config.network) not in EXPORTED_HOSTS:
        raise UsageError(
            f"the host {name} cannot be exported; {' and '.join(EXPORTED_HOSTS)} can. "
            "`tobvg serve` takes any model"
        )
    with new_folder(out) as folder:
        print("Tracing the network, which takes a minute or two.", flush=True)
        try:
            write_bundle(folder, grounder, int8)
        except torch.onnx.OnnxExporterError as error:
            reason = first_line(error.__cause__ or error)
            raise UsageError(f"this {name} model cannot be exported: {reason}") from None
        cases = checking.expected_answers(grounder, pictures)
        print(checking.check_exact(OnnxGrounder(folder), cases), flush=True)
        if int8:
            # Late, because ONNX Runtime's quantiser makes every library log its work.
            from stages.tools.bundling.quantising import quantise

            for graph in (PICTURE_GRAPH, PHRASE_GRAPH):
                quantise(folder / graph)
            print(checking.check_close(OnnxGrounder(folder), cases))
    size = sum(file.stat().st_size for file in out.rglob("*")) / 1e6
    print(f"Wrote {out} ({size:.0f} MB). Install its requirements.txt, and run its predict.py.")
