"""Fills a bundle's folder."""

import shutil
from importlib.metadata import version
from pathlib import Path

import numpy as np

from model.bundle import contents
from model.bundle.grounder import read_tokenizer
from model.config import ModelConfig
from model.prediction.calibration import CALIBRATION
from model.prediction.grounder import Grounder
from model.prediction.tiles import PICTURE_SIDE
from pipeline.common.source_code import ROOT, import_closure
from pipeline.common.version import VERSION
from stages.tools.bundling.graphs import write_graphs

PACKAGE = "tobvg_onnx"
REQUIREMENTS = (
    *("imagecodecs", "numpy", "onnxruntime", "pi-heif", "pillow"),
    *("pydantic", "simplejpeg", "tifffile", "tokenizers"),
)
PACKAGE_INIT = '''\
"""tobvg's own code for all but the network, copied at export. Apache-2.0."""

from .model.bundle.grounder import OnnxGrounder
from .model.prediction.detections import to_supervision

__all__ = ["OnnxGrounder", "to_supervision"]
'''
SCRIPT = f'''\
"""python predict.py street.jpg "left bus" --json

Or in Python, with this folder on sys.path:

    from {PACKAGE} import OnnxGrounder

    [bus] = OnnxGrounder(folder).predict("street.jpg", "left bus")
"""

from pathlib import Path

from {PACKAGE}.model.bundle.command import main

if __name__ == "__main__":
    main(Path(__file__).resolve().parent)
'''
# Its grid is no square, or the graphs might take rows and columns for one size.
TRACED_PICTURE, TRACED_PHRASE = (300, 520, 3), "the small one on the left"


def write_bundle(folder: Path, grounder: Grounder, int8: bool) -> None:
    """Its weights are floats. `int8` says that they are about to be quantised."""
    host = grounder.host
    about = contents.Description(
        tobvg=VERSION,
        model=ModelConfig(**host.config.model_dump(include=set(ModelConfig.model_fields))),
        patch=host.patch,
        classes=list(map(list, host.class_names)),
        learns_matches=host.learns_matches,
        int8=int8,
        training={
            CALIBRATION: grounder.calibration.model_dump(),
            PICTURE_SIDE: grounder.picture_side,
        },
    )
    # The encoders' names are of no use here, and may be the user's own paths.
    private = {"model": {"vision_encoder", "text_encoder", "vision_weights"}}
    (folder / contents.DESCRIPTION).write_text(
        about.model_dump_json(indent=2, exclude=private), "utf-8"
    )
    _write_tokenizer(folder, grounder)
    _write_code(folder)
    _, picture = contents.picture_inputs(np.zeros(TRACED_PICTURE, np.uint8), about)
    phrase = contents.phrase_inputs(read_tokenizer(folder).encode(TRACED_PHRASE))
    write_graphs(folder, host, picture, phrase)


def _write_tokenizer(folder: Path, grounder: Grounder) -> None:
    # A call leaves its padding and truncation set in the tokenizer, which saves them.
    grounder.preprocessor.batch([grounder.see(np.zeros((9, 9), np.uint8)).prepared], [0], ["a"])
    grounder.preprocessor.tokenizer.backend_tokenizer.save(str(folder / contents.TOKENIZER))


def _write_code(folder: Path) -> None:
    for source in import_closure([ROOT / "model/bundle/command.py"]):
        target = folder / PACKAGE / source.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    (folder / PACKAGE / "__init__.py").write_text(PACKAGE_INIT, "utf-8")
    (folder / "predict.py").write_text(SCRIPT, "utf-8")
    # The versions that the check passed with: a newer tokenizers has another interface.
    lines = (f"{name}=={version(name)}\n" for name in REQUIREMENTS)
    (folder / "requirements.txt").write_text("".join(lines), "utf-8")
