"""Fills in the page. Its script, styles and pictures are all inside it."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import jinja2

from stages.reporting.gallery import data_url
from stages.reporting.statistics import RESAMPLES
from stages.scoring.metrics import SIZES, THRESHOLDS
from stages.scoring.pretraining import pretraining_notes

FOLDER = Path(__file__).parent


def render_page(**contents: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"data_url": data_url, "thousands": "{:,}".format}
    script = (FOLDER / "gallery.js").read_text(encoding="utf-8")
    return environment.get_template("page.html.jinja").render(
        **contents,
        pretraining_notes=pretraining_notes(split.scores for split in contents["splits"]),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        thresholds=THRESHOLDS,
        sizes=SIZES,
        resamples=RESAMPLES,
    )
