"""Five phrases asked of a photo one after another, beside transformers' own OWL-ViT.

python -m benchmarks.phrase_by_phrase TABLE --images DIR [--model DIR] [--bundle DIR]

Each side starts from the file and ends with boxes in pixels. The sides take turns on each photo,
no phrase is asked twice, and the first photo only warms up. Times are CPU seconds.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import OwlViTForObjectDetection, OwlViTProcessor

from model.prediction.grounder import Grounder
from model.prediction.untrained import DETECTOR, UNTRAINED
from stages.tools.predictions.questions import PictureFile, from_table

PHRASES, STOCK = 5, "transformers"
Ask = Callable[[Path, str], object]


def stock_detector() -> Ask:
    processor: Any = OwlViTProcessor.from_pretrained(DETECTOR)
    model = OwlViTForObjectDetection.from_pretrained(DETECTOR)

    @torch.inference_mode()
    def ask(path: Path, phrase: str) -> object:
        picture = Image.open(path).convert("RGB")
        inputs = processor(text=[[phrase]], images=picture, truncation=True, return_tensors="pt")
        return processor.post_process_grounded_object_detection(
            model(**inputs), target_sizes=[picture.size[::-1]]
        )

    return ask


def questions(table: Path, images: Path) -> dict[Path, list[str]]:
    photos: dict[Path, list[str]] = defaultdict(list)
    for row in {row.text.lower(): row for row in from_table(table, images)}.values():
        if isinstance(row.file, PictureFile):
            photos[row.file.path].append(row.text)
    return {path: own[:PHRASES] for path, own in photos.items() if len(own) >= PHRASES}


def seconds(ask: Ask, path: Path, phrase: str) -> float:
    began = time.process_time()
    ask(path, phrase)
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--images", type=Path, required=True)
    parser.add_argument("--model", default=UNTRAINED)
    parser.add_argument("--bundle", type=Path, action="append", default=[])
    parser.add_argument("--photos", type=int, default=6)
    arguments = parser.parse_args()
    sides: dict[str, Ask] = {STOCK: stock_detector()}
    sides["tobvg"] = Grounder.from_pretrained(arguments.model, device="cpu").predict
    for folder in arguments.bundle:
        from model.bundle.grounder import OnnxGrounder

        sides[str(folder)] = OnnxGrounder(folder).predict
    times = defaultdict(list)
    photos = list(questions(arguments.table, arguments.images).items())
    for number, (path, phrases) in enumerate(photos[: 1 + arguments.photos]):
        for name, ask in sides.items():
            times[name].append([seconds(ask, path, p) for p in phrases[: PHRASES if number else 1]])
    for name, (_, *own) in times.items():
        first, further, total = map(
            np.median, (np.array(own)[:, 0], np.array(own)[:, 1:], np.sum(own, 1))
        )
        print(f"{name}: first {first:.3f}, each further {further:.3f}, all five {total:.2f}")


if __name__ == "__main__":
    main()
