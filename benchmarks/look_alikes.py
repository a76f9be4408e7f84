"""Both errors of the search for copies and scenes.

    python benchmarks/look_alikes.py errors FOLDER... [--pictures 30]
    python benchmarks/look_alikes.py clips FOLDER [--pictures 30]

`errors` takes the pictures of each folder, and three generated sets. It counts those that are
joined to another, then edits `--pictures` of them and counts the edits that are recognised.
`clips` cuts a clip from each of `--pictures` photos, for each motion of the camera.
"""

import argparse
import io
import random
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from pipeline.common.files import FileSet
from pipeline.common.pictures import decode_reduced
from pipeline.index.look_alikes import LookAlikes, find_look_alikes
from pipeline.index.pictures import Picture, measure_pictures
from pipeline.sources.scenes.description import DemoDescription
from pipeline.sources.scenes.render import render_scene
from pipeline.sources.scenes.scenes import make_scene
from stages.scoring.seen import was_trained_on

FRAMES = 8
# For each frame: the pan and the shake as shares of the width, the zoom, and the tilt in degrees.
MOTIONS = {
    "still": (0, 0, 1, 0),
    "pan of 2%": (0.02, 0, 1, 0),
    "pan of 8%": (0.08, 0, 1, 0),
    "pan of 20%": (0.2, 0, 1, 0),
    "pan of 35%": (0.35, 0, 1, 0),
    "zoom of 8%": (0, 0, 1.08, 0),
    "shake of 5%": (0, 0.05, 1, 4),
}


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
    "cropped by 30%": lambda p: jpeg(cropped(p, 0.30)),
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


def clip(
    photo: Image.Image, thing: Image.Image, motion: str, rng: random.Random
) -> Iterator[bytes]:
    """Frames 160 to 640 pixels wide. The thing that crosses has 15% to 55% of their height."""
    pan, shake, zoom, tilt = MOTIONS[motion]
    width, height = rng.choice([(160, 120), (320, 240), (640, 360)])
    room = min(photo.width / (1 + pan * FRAMES), photo.height * width / height) / (1 + 2 * shake)
    span, side = room * rng.uniform(0.7, 0.95), int(height * rng.uniform(0.15, 0.55))
    top = rng.randrange(height - side)
    for number in range(FRAMES):
        x = photo.width / 2 + span * (pan * (number - FRAMES / 2) + rng.uniform(-shake, shake))
        y = photo.height / 2 + span * height / width * rng.uniform(-shake, shake)
        across, down = (span / 2 / zoom**number * each for each in (1, height / width))
        tilted = photo.rotate(rng.uniform(-tilt, tilt), Image.Resampling.BICUBIC, center=(x, y))
        frame = tilted.resize((width, height), box=(x - across, y - down, x + across, y + down))
        frame.paste(thing.resize((side, side)), ((width - side) * number // (FRAMES - 1), top))
        yield jpeg(brightened(frame, rng.uniform(0.95, 1.05)))


def zipped(folder: str, files: Iterable[tuple[str, bytes]]) -> FileSet:
    with zipfile.ZipFile(Path(folder, "pictures.zip"), "w") as archive:
        for name, data in files:
            archive.writestr(name, data)
    return FileSet(Path(folder, "pictures.zip"))


def search(files: list[bytes]) -> tuple[list[Picture], LookAlikes]:
    """The files are numbered straight through, and searched in a shuffled order."""
    names = [f"{number}.jpg" for number in range(len(files))]
    with TemporaryDirectory() as folder, zipped(folder, zip(names, files, strict=True)) as found:
        pictures = [p for p in measure_pictures(found, names).values() if isinstance(p, Picture)]
        shuffled = random.Random(0).sample(pictures, len(pictures))
        return pictures, find_look_alikes(shuffled, found, to_split=True)


def guard_of(fingerprints: Iterable[object]) -> Callable[[object], bool]:
    source = {"datasets": ["custom"], "id_space": "custom"}
    listed = {"image_ids": [], "picture_hashes": [], "fingerprints": list(map(str, fingerprints))}
    guard = was_trained_on([source | listed], source)
    return lambda each: guard({"image_id": 0, "picture_hash": "", "fingerprint": str(each)})


def report_errors(name: str, files: list[bytes], edited: int) -> None:
    pictures, alike = search(files)
    photos, scenes = alike.scene_sizes().total(), len(alike.scene_sizes())
    print(f"\n{name}: {len(files)} pictures, {photos} that are no copies, {scenes} scenes")
    # As two sets would have them, since one set's index removes the landmarks that mislead.
    kept = list({alike.scene[i]: each for i, each in alike.fingerprints.items()}.values())
    mistaken = sum(map(guard_of(kept[::2]), kept[1::2]))
    print(f"  the guard of half of the scenes excludes {mistaken} of the others")
    originals = files[-edited:]
    guard = guard_of(alike.fingerprints[each.image_id] for each in pictures[-edited:])
    decoded = [decode_reduced(data, name, 2048) for data in originals]
    for edit, apply in EDITS.items():
        both, alike = search(originals + list(map(apply, decoded)))
        pairs = list(zip(both[:edited], both[edited:], strict=True))
        copies, shots = (
            sum(first[a.image_id] == first[b.image_id] for a, b in pairs)
            for first in (alike.copy, alike.scene)
        )
        guarded = sum(guard(copy.fingerprint) for _, copy in pairs)
        print(f"  {edit}: of {edited}, {copies} copies, {shots} in one split, {guarded} guarded")


def report_clips(paths: list[Path], count: int) -> None:
    """The same thing crosses every clip. The guard knows the even frames of half of the clips."""
    rng = random.Random(0)
    for motion in MOTIONS:
        thing, *photos = (Image.open(path).convert("RGB") for path in rng.sample(paths, count + 1))
        pictures, alike = search([f for photo in photos for f in clip(photo, thing, motion, rng)])
        scenes = np.reshape([alike.scene[each.image_id] for each in pictures], (-1, FRAMES))
        divided = sum(len(set(row)) > 1 for row in scenes)
        joined = sum(len(set(row)) for row in scenes) - len(set(scenes.flat))
        fingerprints = [each.fingerprint for each in pictures]
        half = count // 2 * FRAMES
        guard = guard_of(fingerprints[:half:2])
        print(
            f"{motion}: of {count} clips, {divided} divided and {joined} joined to another; "
            f"the guard excludes {sum(map(guard, fingerprints[1:half:2]))} of {half // 2} odd "
            f"frames, and {sum(map(guard, fingerprints[half:]))} of the other clips' "
            f"{len(fingerprints) - half}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["errors", "clips"])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--pictures", type=int)
    args = parser.parse_args()
    count = args.pictures or 30
    for folder in args.folders:
        paths = sorted(folder.glob("*.jpg"))
        if args.what == "clips":
            report_clips(paths, count)
        else:
            report_errors(folder.name, [path.read_bytes() for path in paths], count)
    for generate in (demo_scenes, patches, forms) if args.what == "errors" else ():
        report_errors(generate.__name__, list(generate()), count)


if __name__ == "__main__":
    main()
