"""Runs a model over a held-out split, on all processes, each expression once."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object

from model.host import merges_in_box
from model.inputs import Frame, Picture
from model.methods.attbalance import mass_in_box
from model.ops.tensors import to_device
from model.prediction.calibration import Calibration
from model.prediction.findings import Finding
from model.prediction.grounder import Grounder
from model.prediction.inference import Answers, Encode, Request, answer
from model.prediction.weight_scores import weights_auc
from model.preprocessing import Preprocessor
from pipeline.common.progress import progress
from pipeline.shards.decoding import decode_sample
from pipeline.shards.mix import Mix
from pipeline.shards.stream import open_samples
from stages.common.errors import UsageError
from stages.runtime.frozen_cache import FrozenCache
from stages.runtime.loader import load
from stages.runtime.undecoded import UndecodedPicture
from stages.scoring.lines import NO_BOX, Line, answered, line_order, true_iou, truth_lines
from stages.scoring.seen import TrainedOn, was_trained_on

_Loaded = Request[list[Line]] | list[Line]  # just the lines, for a picture that was trained on
ReadPicture = Callable[[bytes, Frame], Picture] | None  # None decodes and resizes it
Probe = Callable[[dict[str, Any]], list[Line]]  # further lines for a sample; see probes.py


@dataclass(frozen=True)
class Predictor:
    """A model, and its way from a JPEG to features, which in training leads through the cache."""

    grounder: Grounder
    read_picture: ReadPicture = None
    encode: Encode | None = None

    def __call__(self, requests: Iterable[Request[list[Line]]]) -> Iterator[tuple[Line, Finding]]:
        model = self.grounder
        for each in answer(model.host, model.preprocessor, requests, model.precision, self.encode):
            lines = [request.tag[n] for request, n in each.rows]
            findings = each.findings([line["image_size"] for line in lines])
            cut = model.preprocessor.truncated([line["text"] for line in lines])
            for row, inside in enumerate(_inside(each, lines)):
                marks = {"truncated": True} if cut[row] else {}
                yield self.answered(lines[row], findings[row]) | inside | marks, findings[row]

    def answered(
        self, line: Line, finding: Finding, calibration: Calibration | None = None
    ) -> Line:
        if not all(map(math.isfinite, (*finding.bbox_xyxy, *finding.evidence.values()))):
            raise UsageError(f"the model's box for picture {line['image_id']} is not a number")
        box, score, matches = self.grounder.conclude(line["text"], finding, calibration)
        line = answered(line, box)
        line["score"] = round(score, 6)
        line["matches"] = [
            {"bbox_xyxy": list(match.bbox_xyxy), "score": round(match.score, 6)}
            for match in matches
        ]
        if finding.untrained_xyxy:
            line["untrained_iou"] = true_iou(line, finding.untrained_xyxy)
        return line


def cached_predictor(grounder: Grounder, cache: FrozenCache | None) -> Predictor:
    return Predictor(grounder, UndecodedPicture.of, cache) if cache else Predictor(grounder)


class Predicted(NamedTuple):
    found: list[tuple[Line, Finding]]  # the labels' lines and the probes, in a fixed order
    excluded: int  # expressions and absences that were left out as trained on

    @property
    def lines(self) -> list[Line]:
        return [line for line, _ in self.found if "kind" not in line]

    @property
    def probes(self) -> list[Line]:
        return [line for line, _ in self.found if "kind" in line]


def make_request(
    preprocessor: Preprocessor,
    read_picture: ReadPicture,
    jpeg: bytes,
    sample: dict[str, Any],
    lines: list[Line],
) -> Request[list[Line]]:
    if read_picture:
        picture = read_picture(jpeg, preprocessor.frame(sample["width"], sample["height"]))
    else:
        picture = preprocessor.picture(decode_sample(jpeg))
    return Request(picture, [line["text"] for line in lines], lines)


@dataclass(frozen=True)
class _Reader:
    shards: Mix
    split: str
    preprocessor: Preprocessor
    read_picture: ReadPicture
    probe: Probe | None
    trained_on: TrainedOn
    rank: int
    processes: int

    def __call__(self, worker: int, workers: int) -> Iterator[_Loaded]:
        part = {"rank": self.rank * workers + worker, "world_size": self.processes * workers}
        for jpeg, sample in open_samples(self.shards, self.split, **part):
            lines = truth_lines(sample)
            if self.trained_on(sample, jpeg):
                yield lines
                continue
            lines += self.probe(sample) if self.probe else []
            yield make_request(self.preprocessor, self.read_picture, jpeg, sample, lines)


def predict_split(
    predictor: Predictor,
    shards: Mix,
    split: str,
    accelerator: Accelerator,
    workers: int = 0,
    probe: Probe | None = None,
    show_progress: bool = False,
) -> Predicted:
    counts, grounder = shards.splits[split], predictor.grounder
    trained_on = was_trained_on(grounder.training.get("pictures", []), shards.source_of(split))
    rank, processes = accelerator.process_index, accelerator.num_processes
    reading = (grounder.preprocessor, predictor.read_picture, probe, trained_on)
    reader = _Reader(shards, split, *reading, rank, processes)
    loaded: Iterator[_Loaded] = load(reader, workers, accelerator.device)
    if show_progress and accelerator.is_main_process:
        mine = sum(shard["samples"] for shard in counts["shards"]) // processes
        loaded = progress(loaded, total=mine, label=split, unit="pictures")
    excluded: list[Line] = []

    def requests() -> Iterator[Request[list[Line]]]:
        for each in loaded:
            if not isinstance(each, Request):
                excluded.extend(each)
            elif predictor.encode:
                yield each
            else:
                yield replace(each, picture=each.picture.to(accelerator.device))

    found = gather_object(list(predictor(requests())))
    found.sort(key=lambda pair: line_order(pair[0]))
    left_out = gather_object(excluded)
    predicted = Predicted(found, len(left_out))
    ids = [line["sentence_id"] for line in (*left_out, *predicted.lines)]
    if not len(set(ids)) == len(ids) == counts["expressions"] + counts.get("absences", 0):
        raise UsageError(f"{split}: its expressions are not each there once; rebuild the shards")
    return predicted


def _inside(answers: Answers[list[Line]], lines: list[Line]) -> Iterator[dict[str, Any]]:
    """How each row's attention, merges and weights lie on its true box; an absence has none."""
    sizes = np.array([line["image_size"] * 2 for line in lines])
    truths = np.array([line["true_xyxy"] or NO_BOX for line in lines]) / sizes
    frames = (request.picture.frame for request, _ in answers.rows)
    placed = np.array([f.to_canvas(box) for f, box in zip(frames, truths, strict=True)], np.float32)
    logits, coverage = answers.output.attention_logits, answers.output.coverage
    on_canvas = to_device(placed, logits.device)
    mass = mass_in_box(logits, coverage.box_mask(on_canvas), coverage.valid).T.tolist()
    merged = merges_in_box(answers.output.merges, on_canvas).tolist()
    aucs = weights_auc(answers.output.merges, on_canvas).tolist()
    for line, shares, inside, auc in zip(lines, mass, merged, aucs, strict=True):
        figures = {
            "attention_in_box": [round(share, 6) for share in shares],
            "merges_in_box": _share(inside),
            "weights_auc": _share(auc),
        }
        yield figures if line["true_xyxy"] else dict.fromkeys(figures)


def _share(value: float) -> float | None:
    return None if math.isnan(value) else min(1.0, round(value, 6))
