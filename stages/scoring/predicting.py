"""Runs a model over a held-out split, on all processes, each expression once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from model.grounder import Grounder
from model.host import merges_in_box
from model.inference import Answers, Request, answer
from model.methods.attbalance import mass_in_box
from model.preprocessing import Preprocessor
from pipeline.common.progress import progress
from pipeline.shards.decoding import decode_sample
from pipeline.shards.manifest import read_manifest
from pipeline.shards.stream import open_samples
from stages.common.errors import UsageError
from stages.runtime.loader import load
from stages.scoring.lines import Line, answered, truth_lines
from stages.scoring.seen import TrainedOn, was_trained_on

_Loaded = Request[list[Line]] | list[Line]  # just the lines, for a picture that was trained on


@dataclass(frozen=True)
class _Reader:
    shards: Path
    split: str
    preprocessor: Preprocessor
    trained_on: TrainedOn
    rank: int
    processes: int

    def __call__(self, worker: int, workers: int) -> Iterator[_Loaded]:
        part = {"rank": self.rank * workers + worker, "world_size": self.processes * workers}
        for jpeg, sample in open_samples(self.shards, self.split, **part):
            lines = truth_lines(sample)
            if self.trained_on(sample, jpeg):
                yield lines
            else:
                picture = self.preprocessor.picture(decode_sample(jpeg))
                yield Request(picture, [line["text"] for line in lines], lines)


def predict_split(
    grounder: Grounder,
    shards: Path,
    split: str,
    accelerator: Accelerator,
    workers: int = 0,
    show_progress: bool = False,
) -> tuple[list[Line], int]:
    """The split's predictions in a fixed order, and how many were left out as trained on."""
    manifest = read_manifest(shards)
    trained_on = was_trained_on(grounder.training.get("pictures", []), manifest["source"])
    rank, processes = accelerator.process_index, accelerator.num_processes
    reader = _Reader(shards, split, grounder.preprocessor, trained_on, rank, processes)
    loaded: Iterator[_Loaded] = load(reader, workers, accelerator.device)
    if show_progress and accelerator.is_main_process:
        mine = sum(shard["samples"] for shard in manifest["splits"][split]["shards"]) // processes
        loaded = progress(loaded, total=mine, label=split, unit="pictures")
    excluded: list[int] = []

    def requests() -> Iterator[Request[list[Line]]]:
        for each in loaded:
            if isinstance(each, Request):
                yield replace(each, picture=each.picture.to(accelerator.device))
            else:
                excluded.extend(line["sentence_id"] for line in each)

    passes = answer(grounder.host, grounder.preprocessor, requests(), grounder.precision)
    lines = gather_object([line for each in passes for line in _lines(each)])
    left_out = gather_object(excluded)
    ids = [*left_out, *(line["sentence_id"] for line in lines)]
    if not len(set(ids)) == len(ids) == manifest["splits"][split]["expressions"]:
        raise UsageError(f"{split}: its expressions are not each there once; rebuild the shards")
    return sorted(lines, key=lambda line: (line["image_id"], line["sentence_id"])), len(left_out)


def _lines(answers: Answers[list[Line]]) -> list[Line]:
    lines = [request.tag[n] for request, n in answers.rows]
    sizes = torch.tensor([line["image_size"] * 2 for line in lines], dtype=torch.float64)
    boxes = answers.relative_boxes() * sizes
    if not boxes.isfinite().all():
        raise UsageError(f"the model's box for picture {lines[0]['image_id']} is not a number")
    truths = torch.tensor([line["true_xyxy"] for line in lines]) / sizes.float()
    frames = (request.picture.frame for request, _ in answers.rows)
    on_canvas = torch.stack([f.to_canvas(box) for f, box in zip(frames, truths, strict=True)])
    logits, coverage = answers.output.attention_logits, answers.output.coverage
    on_canvas = on_canvas.to(logits.device)
    mass = mass_in_box(logits, coverage.box_mask(on_canvas), coverage.valid).T.tolist()
    merged = merges_in_box(answers.output.merges, on_canvas).tolist()
    return [
        {
            **answered(line, box),
            "attention_in_box": [round(share, 6) for share in shares],
            "merges_in_box": None if math.isnan(inside) else min(1.0, round(inside, 6)),
        }
        for line, box, shares, inside in zip(lines, boxes.tolist(), mass, merged, strict=True)
    ]
