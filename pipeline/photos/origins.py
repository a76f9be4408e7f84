"""Where pictures come from. Each origin is a function from a wanted picture to checked bytes."""

from collections.abc import Callable
from pathlib import PurePosixPath

from ..common.errors import DataError
from ..common.files import FileSet
from ..common.pictures import content_id
from ..sources.descriptions import CocoDescription, DemoDescription
from ..sources.scenes.render import render_scene
from ..sources.scenes.scenes import make_scene
from ..transfer.cache import fetch_photo
from ..transfer.mirrors import Downloader
from .wanted import Wanted

Origin = Callable[[Wanted], bytes]


def rendered(demo: DemoDescription, seed: int) -> Origin:
    def get(photo: Wanted) -> bytes:
        scene = make_scene(demo, seed, photo.image_id)
        boxes = [(f.x, f.y, f.x + f.size, f.y + f.size) for f in scene.figures]
        same_size = (scene.width, scene.height) == (photo.width, photo.height)
        if not same_size or photo.bbox_xyxy not in boxes:
            raise DataError(
                f"{photo.file_name} is not the scene that was annotated: "
                "data.images and data.annotations must describe the same demo"
            )
        return render_scene(scene)

    return get


def own_pictures(files: FileSet) -> Origin:
    def get(photo: Wanted) -> bytes:
        if photo.file_name not in names:
            raise DataError(files.absent(photo.file_name))
        data = files.read(photo.file_name)
        # The index stage decoded and measured the bytes that have this id.
        if content_id(data) != photo.image_id:
            raise DataError(f"{files.label(photo.file_name)} has changed: rerun the index stage")
        return data

    names = set(files.names)
    return get


def remote_coco(coco: CocoDescription, downloader: Downloader) -> Origin:
    return lambda photo: fetch_photo(downloader, coco.photo_urls, photo.image_id, photo.check)


def local_coco(files: FileSet) -> Origin:
    """Find each photo at any depth, under its annotated name or its COCO 2014 or 2017 name."""
    by_name: dict[str, str] = {}
    for name in sorted(files.names, key=lambda name: name.count("/")):
        by_name.setdefault(PurePosixPath(name).name.lower(), name)

    def get(photo: Wanted) -> bytes:
        padded = f"{photo.image_id:012d}.jpg"
        annotated = PurePosixPath(photo.file_name).name.lower()
        for candidate in (annotated, f"coco_train2014_{padded}", padded):
            if name := by_name.get(candidate):
                data = files.read(name)
                photo.check(data, files.label(name))
                return data
        raise DataError(files.absent(f"{photo.file_name} (or {padded})"))

    return get
