"""Both errors of the search for copies, and its cost at scale.

    python benchmarks/look_alikes.py errors FOLDER... [--pictures 100]
    python benchmarks/look_alikes.py scale [--pictures 100000]

`errors` takes the pictures of each folder, and three generated sets. It counts the pictures
that are joined to a distinct one, then edits `--pictures` of them and counts the copies found.
"""

import argparse
import io
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import psutil
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from pipeline.common.fingerprints import Fingerprint, HashIndex, take_fingerprint
from pipeline.common.pictures import decode_picture, decode_reduced
from pipeline.index.comparison import SIDE
from pipeline.index.copies import Copies, find_copies
from pipeline.sources.scenes.description import DemoDescription
from pipeline.sources.scenes.render import render_scene
from pipeline.sources.scenes.scenes import make_scene


def jpeg(picture: Image.Image, quality: int = 75) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def brightened(picture: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Brightness(picture).enhance(factor)


def cropped(picture: Image.Image, share: float) -> Image.Image:
    """Less `share` of each side's length, two thirds of it at the left and the bottom."""
    w, h = picture.size
    third = share / 3
    return picture.crop(
        (int(2 * third * w), int(third * h), int(w - third * w), int(h - 2 * third * h))
    )


EDITS: dict[str, Callable[[Image.Image], bytes]] = {
    "JPEG quality 50": lambda p: jpeg(p, 50),
    "half size": lambda p: jpeg(p.resize((p.width // 2, p.height // 2))),
    "416 x 416, brightness +15%": lambda p: jpeg(brightened(p.resize((416, 416)), 1.15)),
    "640 x 640, brightness -15%": lambda p: jpeg(brightened(p.resize((640, 640)), 0.85)),
    "mirrored": lambda p: jpeg(ImageOps.mirror(p)),
    "turned by 90 degrees": lambda p: jpeg(p.transpose(Image.Transpose.ROTATE_90)),
    "cropped by 5%": lambda p: jpeg(cropped(p, 0.05)),
    "cropped by 10%": lambda p: jpeg(cropped(p, 0.10)),
}


def demo_scenes() -> Iterator[bytes]:
    demo = DemoDescription(scenes={"train": 1})
    return (render_scene(make_scene(demo, 0, number)) for number in range(2300))


def patches() -> Iterator[bytes]:
    """One red or green patch on grey, each at another place."""
    places = [
        (x, y, c) for x in range(0, 260, 4) for y in range(0, 190, 4) for c in ("red", "green")
    ]
    for x, y, colour in random.Random(0).sample(places, 300):
        picture = Image.new("RGB", (320, 240), (200, 200, 200))
        picture.paste(colour, (x, y, x + 60, y + 50))
        yield jpeg(picture, 90)


def forms() -> Iterator[bytes]:
    """Pages of one template, alike to the pixel but for a six-digit total."""
    template = Image.new("RGB", (620, 877), "white")
    for line in range(20):
        text = f"Item {line}: " + "goods and services " * (1 + line * 7 % 3)
        ImageDraw.Draw(template).text((50, 60 + 34 * line), text, "black", font_size=14)
    for total in random.Random(0).sample(range(100_000, 1_000_000), 100):
        page = template.copy()
        ImageDraw.Draw(page).text((450, 780), f"Total {total}", "black", font_size=14)
        yield jpeg(page, 90)


def fingerprint(data: bytes) -> Fingerprint:
    return take_fingerprint(data, decode_picture(data, "a picture"))


def search(files: list[bytes], fingerprints: list[Fingerprint]) -> Copies:
    return find_copies(fingerprints, lambda n: np.asarray(decode_reduced(files[n], "", SIDE)), {})


def report_errors(name: str, files: list[bytes], edited: int) -> None:
    fingerprints = list(map(fingerprint, files))
    found = search(files, fingerprints)
    joined = [(n, first) for n, first in enumerate(found.first) if first != n]
    hashes = HashIndex(fingerprints)
    mistaken = sum(
        any(found.first[row] != found.first[n] for row in hashes.matches(each))
        for n, each in enumerate(fingerprints)
    )
    print(f"\n{name}: {len(files)} pictures; joined to an earlier one: {len(joined)} {joined[:9]}")
    print(f"  matched to a distinct one by fingerprint alone: {mistaken}")
    originals, known = files[-edited:], fingerprints[-edited:]
    guard = HashIndex(known)
    copies: dict[str, list[bytes]] = {edit: [] for edit in EDITS}
    for data in originals:
        picture = decode_reduced(data, name, 2048)
        for edit, apply in EDITS.items():
            copies[edit].append(apply(picture))
    for edit, made in copies.items():
        new = list(map(fingerprint, made))
        first = search(originals + made, known + new).first
        by_index = sum(first[len(made) + n] == first[n] for n in range(len(made)))
        by_guard = sum(n in guard.matches(each) for n, each in enumerate(new))
        print(f"  {edit}: of {len(made)}, the index finds {by_index}, the fingerprint {by_guard}")


def report_scale(count: int) -> None:
    """Smooth random pictures, a tenth of them copies. Taking their fingerprints is not timed."""

    def pixels(number: int) -> np.ndarray:
        is_copy = number % 10 == 9
        rng = np.random.default_rng(number // 2 // 10 * 10 if is_copy else number)
        picture = Image.new("RGB", (128, 96))
        for side, weight in ((4, 1.0), (12, 0.3), (32, 0.1)):
            layer = Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8))
            picture = Image.blend(picture, layer.resize(picture.size), weight)
        return np.asarray(brightened(picture, 0.85) if is_copy else picture)

    fingerprints = [take_fingerprint(b"", Image.fromarray(pixels(n))) for n in range(count)]
    start = time.process_time()
    found = find_copies(fingerprints, pixels, {})
    seconds = time.process_time() - start
    joined = [n for n, first in enumerate(found.first) if first != n]
    right = sum(n % 10 == 9 for n in joined)
    memory = psutil.Process().memory_info().rss >> 20
    print(f"{count:,} pictures: {seconds:.0f} CPU s, and the process then holds {memory} MiB")
    print(f"{right:,} of {count // 10:,} copies found; {len(joined) - right} others joined")
    hashes, start = HashIndex(fingerprints), time.process_time()
    for each in fingerprints[:1000]:
        hashes.matches(each)
    print(f"the trained-on guard: {time.process_time() - start:.2f} CPU ms a picture")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["errors", "scale"])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--pictures", type=int)
    args = parser.parse_args()
    cv2.setNumThreads(0)  # Idle threads spin, which would count as CPU time.
    if args.what == "scale":
        report_scale(args.pictures or 100_000)
        return
    for folder in args.folders:
        files = [path.read_bytes() for path in sorted(folder.glob("*.jpg"))]
        report_errors(folder.name, files, args.pictures or 100)
    for generate in (demo_scenes, patches, forms):
        report_errors(generate.__name__, list(generate()), args.pictures or 100)


if __name__ == "__main__":
    main()
