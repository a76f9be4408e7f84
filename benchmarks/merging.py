"""Whether ToB's weights follow the phrase, and what merging costs and saves, for saved models.

    python benchmarks/merging.py --shards data/shards --draw merging.png \\
        --row "no merging" models/plain-* \\
        --row ToB models/tob-* \\
        --row ToB models/tob-* tob.r=432 tob.rounds=6

A row is a name, a saved model for each seed, and any `model` settings to change in them. Rows of
one name are one line of the drawing. These columns are in per cent:

- AUC is the chance that a point in the true box has a higher weight than one outside.
- An object's mean weight is compared under its own phrase and under another object's. A box that
  holds half of the object or more is not another object's.
- Merges in the box are a share of the picture's merges; chance gives the box's share of its area.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import torch
from matplotlib.figure import Figure
from ruamel.yaml import YAML
from torch import Tensor

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from model import boxes
from model.host import merges_in_box
from model.inputs import Picture
from model.prediction.grounder import Grounder
from model.prediction.inference import Encode
from model.prediction.weight_scores import own_phrase_margins, weights_auc
from model.schema import FullModelConfig
from model.storage import load_model, locate, read_config
from pipeline.shards.manifest import TRAIN, read_manifest
from pipeline.shards.stream import open_samples
from stages.common.errors import UsageError, run
from stages.common.params import flatten, validate
from stages.reporting.charts import COLOURS, MARKERS
from stages.runtime.frozen_cache import FrozenCache
from stages.runtime.undecoded import UndecodedPicture, decoded
from stages.tools.bench.meters import giga_macs
from stages.tools.editing import nest

CLEAR_MARGIN = 0.1  # in an object's mean weight
COUNTED_PHOTOS = 4
ACCURACY, ALONE, SHARED = "Acc@0.5", "GMAC, one phrase a photo", "GMAC a phrase, all of a photo's"
Scores = dict[str, float]
Row = tuple[str, list[Scores]]  # a name, and each seed's scores


@dataclass(frozen=True)
class Photo:
    picture: Picture
    phrases: list[str]
    xyxy: Tensor  # [phrases, 4], on the canvas


def read_photos(grounder: Grounder, shards: Path, splits: Sequence[str]) -> Iterator[Photo]:
    for split in splits:
        for jpeg, sample in open_samples(shards, split):
            size = [sample["width"], sample["height"]]
            frame = grounder.preprocessor.frame(*size)
            asked = [(s["text"], r["bbox_xyxy"]) for r in sample["refs"] for s in r["sentences"]]
            if asked:
                xyxy = torch.tensor([box for _, box in asked]) / torch.tensor(size * 2)
                picture = UndecodedPicture.of(jpeg, frame)
                yield Photo(picture, [text for text, _ in asked], frame.to_canvas(xyxy))


@torch.no_grad()
def score(grounder: Grounder, photos: Sequence[Photo], encode: Encode) -> Scores:
    """Means over the expressions, in per cent. One that has nothing behind it is left out."""
    found: dict[str, list[Tensor]] = defaultdict(list)
    for photo in photos:
        picture, phrases, truth = photo.picture, photo.phrases, photo.xyxy
        encoded = encode([picture])
        batch = grounder.preprocessor.batch([picture], [0] * len(phrases), phrases)
        output = grounder.host.eval().ground(batch, encoded)
        on_picture = picture.frame.to_picture(boxes.cxcywh_to_xyxy(output.boxes[-1]))
        true_on_picture, merges = picture.frame.to_picture(truth), output.merges
        margins = own_phrase_margins(merges, truth, phrases)
        left = torch.ones(len(phrases))
        if merges:
            left = merges[-1].after.valid.sum(dim=1) / merges[0].before.valid.sum(dim=1)
        for name, values in {
            ACCURACY: boxes.iou(on_picture, true_on_picture) > 0.5,
            "AUC": weights_auc(merges, truth),
            "higher under its own phrase": margins > 0,
            f"by over {CLEAR_MARGIN}": margins > CLEAR_MARGIN,
            "merges in the box": merges_in_box(merges, truth),
            "the box's share": boxes.area(true_on_picture),
            "tokens left": left,
        }.items():
            found[name].append(values.float())
    means = {name: torch.cat(values).nanmean() for name, values in found.items()}
    return {name: 100 * mean.item() for name, mean in means.items() if not mean.isnan()}


def cost(grounder: Grounder, photos: Sequence[Photo]) -> Scores:
    """Counted on the first few photos, each with the mean number of phrases."""
    host, prepare = deepcopy(grounder.host), grounder.preprocessor
    mean_count = round(statistics.mean(len(photo.phrases) for photo in photos))
    counted: dict[str, list[float]] = defaultdict(list)
    for photo in photos[:COUNTED_PHOTOS]:
        for name, count in ((ALONE, 1), (SHARED, mean_count)):
            batch = prepare.batch([decoded(photo.picture)], [0] * count, photo.phrases[:1] * count)
            counted[name].append(giga_macs(host, batch))
    return {name: statistics.mean(values) for name, values in counted.items()}


def load(name: str, changes: dict[str, object]) -> Grounder:
    folder = locate(name)
    saved = flatten(read_config(folder).model_dump())
    return Grounder(*load_model(folder, validate(FullModelConfig, nest(saved | changes))), "fp32")


def measure(words: list[str], shards: Path, splits: Sequence[str], cache: Path) -> list[Scores]:
    settings = (word.partition("=") for word in words if "=" in word)
    changes = {key.removeprefix("model."): YAML(typ="safe").load(v) for key, _, v in settings}
    seeds = []
    for grounder in (load(word, changes) for word in words if "=" not in word):
        photos = list(read_photos(grounder, shards, splits))
        encode = FrozenCache(grounder.host, cache, "fp32")
        seeds.append(score(grounder, photos, encode) | cost(grounder, photos))
    return seeds


def mean_and_spread(seeds: list[Scores], column: str) -> tuple[float, float]:
    values = [each[column] for each in seeds]
    return statistics.mean(values), statistics.stdev(values) if len(values) > 1 else 0.0


def table(rows: list[Row]) -> str:
    columns = list(dict.fromkeys(column for _, seeds in rows for column in seeds[0]))

    def cell(seeds: list[Scores], column: str) -> str:
        if column not in seeds[0]:
            return ""
        mean, spread = mean_and_spread(seeds, column)
        digits = 2 if column in (ALONE, SHARED) else 1
        return f"{mean:.{digits}f}" + (f" ± {spread:.1f}" if spread >= 0.05 else "")

    lines = [["", *columns], ["---"] * (1 + len(columns))]
    lines += [[name, *(cell(seeds, column) for column in columns)] for name, seeds in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    costs = {"tokens left": "tokens left, per cent", ALONE: ALONE, SHARED: f"{SHARED} together"}
    for axes, column in zip(figure.subplots(1, len(costs), sharey=True), costs, strict=True):
        for n, name in enumerate(dict.fromkeys(name for name, _ in rows)):
            points = sorted(
                (mean_and_spread(seeds, column)[0], *mean_and_spread(seeds, ACCURACY))
                for each, seeds in rows
                if each == name
            )
            style = {"color": COLOURS[n % len(COLOURS)], "marker": MARKERS[n % len(MARKERS)]}
            axes.errorbar(*zip(*points, strict=True), label=name, capsize=3, **style)
        axes.set_xlabel(costs[column])
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel(ACCURACY)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--shards", type=Path, default=Path("data/shards"))
    parser.add_argument("--splits", nargs="+", help="all held-out splits unless given")
    parser.add_argument("--row", nargs="+", action="append", required=True, metavar="WORD")
    parser.add_argument("--draw", type=Path, help="a picture of accuracy against cost")
    parser.add_argument("--cache", type=Path, default=Path(".features"), help="for shared layers")
    arguments = parser.parse_args()
    if any(all("=" in word for word in words) for _, *words in arguments.row):
        raise UsageError("--row takes a name, and then at least one saved model")
    shards = arguments.shards
    splits = arguments.splits or [name for name in read_manifest(shards)["splits"] if name != TRAIN]
    rows = [(n, measure(words, shards, splits, arguments.cache)) for n, *words in arguments.row]
    print(table(rows))
    if arguments.draw:
        draw(rows, arguments.draw)


if __name__ == "__main__":
    run(main)
