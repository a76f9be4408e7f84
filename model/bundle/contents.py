"""The files of a bundle, and the arrays that its graphs take."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel
from tokenizers import Encoding

from ..config import ModelConfig
from ..frames import Array, Frame, cut_patches, fit_frame
from ..layout import Layout, lay_out
from .resizing import resize

PICTURE_GRAPH, PHRASE_GRAPH = "picture.onnx", "phrase.onnx"
DESCRIPTION, TOKENIZER = "bundle.json", "tokenizer.json"
PIXELS, TOKEN_IDS, TOKEN_VALID = "patches", "token_ids", "token_valid"


class Description(BaseModel):
    """It has no format number, because only the code that lies beside it reads it."""

    tobvg: str
    model: ModelConfig
    patch: int
    classes: list[list[str]]
    learns_matches: bool
    int8: bool
    training: dict[str, Any]  # only the calibration and the pictures' usual size


def picture_inputs(rgb: np.ndarray, about: Description) -> tuple[Frame, dict[str, np.ndarray]]:
    """The phrase graph takes these too, and what the picture graph makes of them."""
    frame = fit_frame(about.model, about.patch, rgb.shape[1], rgb.shape[0])
    layout = lay_out(about.model, about.patch, [frame])
    arrays = {name: each for name, each in layout._asdict().items() if isinstance(each, np.ndarray)}
    arrays |= {f"filled{n}": each for n, each in enumerate(layout.filled)}
    return frame, {PIXELS: cut_patches([resize(rgb, frame)], [frame], about.patch), **arrays}


def layout_in(inputs: Mapping[str, Array]) -> Layout:
    filled = tuple(each for name, each in inputs.items() if name.startswith("filled"))
    layout = Layout._make(map(inputs.get, Layout._fields))
    return layout._replace(filled=filled, ragged=False)


def phrase_inputs(tokens: Encoding) -> dict[str, np.ndarray]:
    ids, valid = np.array([tokens.ids], np.int64), np.array([tokens.attention_mask], bool)
    return {TOKEN_IDS: ids, TOKEN_VALID: valid}
