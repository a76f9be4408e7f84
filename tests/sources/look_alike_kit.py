"""Indexes of a few pictures, and the trained-on guard of a model that has seen them."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw
from source_kit import make_index, make_photos, write_files

from pipeline.common.fingerprints import take_fingerprint
from pipeline.common.pictures import decode_picture
from pipeline.photos.store import PhotoStore
from pipeline.photos.wanted import read_wanted
from stages.scoring.seen import add_pictures

CUSTOM = {"datasets": ["custom"], "id_space": "custom"}


def form(total):
    page = Image.new("RGB", (300, 400), "white")
    for line in range(14):
        text = f"Total {total}" if line == 13 else f"Item {line} " + "goods " * (1 + line * 7 % 5)
        ImageDraw.Draw(page).text((20, 20 + 26 * line), text, "black", font_size=13)
    return page


def index_of(work, photos, split=lambda name: "", group=lambda name: ""):
    """Each file name's split. `split` and `group` give the table's own, by name."""
    lines = [f"{name},{name},2,2,9,9,{split(name)},{group(name)}" for name in photos]
    write_files(work, {"t.csv": "\n".join(["image,text,x,y,w,h,split,group", *lines]).encode()})
    images = write_files(work / "photos", photos)
    rows = make_index(work, "custom", work / "t.csv", images, box_unit="pixels")
    return {row["text"]: row["split"] for row in rows}


def fingerprint(data):
    return take_fingerprint(data, decode_picture(data, "a picture"))


def samples_of(work, images):
    """What the shards would say of each picture, by file name."""
    store = PhotoStore(make_photos(work, images))

    return {
        each.file_name: {
            "image_id": each.image_id,
            "picture_hash": f"{each.image_id:016x}",
            "fingerprint": store.locate([each.image_id])[0].fingerprint,
        }
        for each in read_wanted(work / "index")
    }


def trained_on(samples, source, jpegs=None):
    fields = [("image_id", np.int64), ("picture_hash", "S16"), ("set", int)]
    catalog = SimpleNamespace(
        sets=[SimpleNamespace(source=source)],
        samples=np.array([(s["image_id"], s["picture_hash"], 0) for s in samples], fields),
        fingerprints=pa.array([each.get("fingerprint") for each in samples], pa.string()),
        load=lambda row: (jpegs[row], samples[row]),
    )
    return add_pictures([], catalog, np.arange(len(samples)))
