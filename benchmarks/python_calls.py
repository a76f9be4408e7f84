"""Time the Python interface and the server, in a workspace that `benchmarks.commands` has left.

python -m benchmarks.python_calls WORKSPACE
"""

import argparse
import csv
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from starlette.testclient import TestClient

from model import (
    Grounder,
    MomentumModel,
    TokenBlurring,
    attbalance_loss,
    blur_tokens,
    relative_rho,
    to_supervision,
)
from model.explain import explain
from pipeline import box_in_original, open_shards
from pipeline.shards.manifest import TRAIN, read_manifest
from stages.common.paths import MODEL, SHARDS
from stages.tools.serving.app import build_app

Call = tuple[str, Callable[[], Any]]
# Rows, tokens and width: a miniature's, and the ToB paper's.
SIZES = ((4, 64, 64), (32, 1369, 768))
REPEAT_SECONDS = 1.0


def shard_calls(shards: Path) -> Iterator[Call]:
    def epoch(split: str, **options: Any) -> None:
        deque(open_shards(shards, split, **options), maxlen=0)

    def first(**options: Any) -> Any:
        return next(iter(open_shards(shards, TRAIN, **options)))

    held_out = next(name for name in read_manifest(shards)["splits"] if name != TRAIN)
    yield "open_shards, first sample", first
    yield "open_shards, first of a filter", partial(first, filter={"min_box_ratio": 0.05})
    yield "open_shards, train", partial(epoch, TRAIN)
    yield "open_shards, a held-out split", partial(epoch, held_out)
    sample = first(view=0)
    yield "box_in_original", partial(box_in_original, sample, sample["bbox_xyxy"])


def model_calls(workspace: Path, scratch: Path) -> Iterator[Call]:
    with (workspace / "asked.csv").open(encoding="utf-8", newline="") as file:
        rows = groupby(csv.DictReader(file), lambda row: workspace / row["image"])
        asked = {picture: [row["text"] for row in own] for picture, own in rows}
    picture, phrases = next(iter(asked.items()))
    load = partial(Grounder.from_pretrained, workspace / MODEL)
    grounder = load()
    yield "from_pretrained", load
    yield "save_pretrained", lambda: grounder.save_pretrained(tempfile.mkdtemp(dir=scratch))
    yield "predict, a further phrase", partial(grounder.predict, picture, phrases[0])
    yield "predict, the table", partial(grounder.predict, list(asked), list(asked.values()))
    yield "explain", partial(explain, grounder, picture, phrases[0])
    yield "to_supervision", partial(to_supervision, grounder.predict(picture, phrases))
    form: Any = {"files": {"image": picture.read_bytes()}, "data": {"phrase": phrases[0]}}
    client = TestClient(build_app(grounder, []), "http://localhost")
    yield "serve, a request", lambda: client.post("/predict", **form).raise_for_status()
    yield "MomentumModel.update", MomentumModel(grounder.host).update


def method_calls(rows: int, tokens: int, width: int) -> Iterator[Call]:
    features, text = torch.randn(rows, tokens, width), torch.randn(rows, 20, width)
    logits, weights = torch.randn(6, rows, 8, tokens), torch.rand(rows, tokens)
    by_row, r, size = torch.rand(rows), tokens // 21, f"{rows} x {tokens} x {width}"
    yield f"blur_tokens, {size}", partial(blur_tokens, features, weights, r)
    yield f"TokenBlurring, {size}", partial(TokenBlurring(width, width, r=r), features, text)
    balance = partial(attbalance_loss, logits, logits, weights, by_row, by_row, by_row)
    yield f"attbalance_loss, {size}", balance
    yield f"relative_rho, {size}", partial(relative_rho, torch.rand(6, rows), by_row)


def milliseconds(call: Callable[[], Any]) -> float:
    """The median, since the first of several also imports and warms up."""
    taken: list[float] = []
    while sum(taken) < REPEAT_SECONDS or (len(taken) < 3 and sum(taken) < 5 * REPEAT_SECONDS):
        began = time.process_time()
        call()
        taken.append(time.process_time() - began)
    return 1000 * sorted(taken)[len(taken) // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    workspace = parser.parse_args().workspace
    print(f"{'call':40}{'CPU ms':>10}")
    with tempfile.TemporaryDirectory() as scratch:
        calls = [shard_calls(workspace / SHARDS), model_calls(workspace, Path(scratch))]
        for each in (*calls, *(method_calls(*size) for size in SIZES)):
            for name, call in each:
                print(f"{name:40}{milliseconds(call):10.2f}", flush=True)


if __name__ == "__main__":
    main()
