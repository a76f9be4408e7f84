"""What a large photo costs to shard, to store and to read in each epoch, on one core.

python -m benchmarks.large_photos PHOTOS
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import torch

from model.preprocessing import resize
from pipeline.augment.views import Recipe
from pipeline.common.pictures import decode_picture, reduced_size
from pipeline.index.table import write_fingerprints
from pipeline.photos.store import PhotoStore, write_photos
from pipeline.shards.decoding import decode_sample
from pipeline.shards.samples import Row, SampleMaker
from stages.common.errors import UsageError, run

OWN_DATA_RECIPE = Recipe(crop=0, flip=0, jitter=0.8, blur=0)
MODEL_SIDE = 518


def index_row(image_id: int, photo: Path) -> Row:
    width, height = decode_picture(photo.read_bytes(), str(photo)).size
    return {
        **dict.fromkeys(("image_id", "ref_id", "ann_id", "sentence_id"), image_id),
        **dict.fromkeys(("dataset", "category", "text"), "thing"),
        "file_name": photo.name,
        "width": width,
        "height": height,
        "bbox_xyxy": [0.0, 0.0, width / 2, height / 2],
    }


def measure(maker: SampleMaker, row: Row, views: int) -> tuple[float, float, float]:
    """MB of samples, CPU seconds to make them, and CPU seconds to read one view."""
    began = time.process_time()
    jpegs = [jpeg for view in maker.make([row], range(views + 1)).values() for jpeg, _ in view]
    made = time.process_time()
    for jpeg in jpegs:
        resize(decode_sample(jpeg), *reduced_size(row["width"], row["height"], MODEL_SIDE))
    return sum(map(len, jpegs)) / 1e6, made - began, (time.process_time() - made) / len(jpegs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--views", type=int, default=8)
    parser.add_argument("--max-side", type=int, default=2048, help="0 for none")
    arguments = parser.parse_args()
    photos = sorted(arguments.photos.glob("*.jpg"))
    if not photos:
        raise UsageError(f"{arguments.photos} holds no .jpg photo.")
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    print(f"{'photo':32}{'MB':>8}{'shard s':>9}{'epoch s':>9}")
    with tempfile.TemporaryDirectory() as scratch:
        write_photos(Path(scratch), enumerate(photo.read_bytes() for photo in photos))
        # As the earlier stages do, so that sharding need not decode a photo to take them.
        write_fingerprints(Path(scratch), dict.fromkeys(range(len(photos)), "unused"))
        maker = SampleMaker(PhotoStore(scratch), OWN_DATA_RECIPE, 0, arguments.max_side or None)
        for image_id, photo in enumerate(photos):
            megabytes, to_shard, to_read = measure(
                maker, index_row(image_id, photo), arguments.views
            )
            print(f"{photo.name:32}{megabytes:8.1f}{to_shard:9.2f}{to_read:9.3f}")


if __name__ == "__main__":
    run(main)
