"""Where pictures come from. Each origin is a function from a wanted picture to checked bytes."""

from collections.abc import Callable
from pathlib import PurePosixPath

from ..demo.render import render_scene
from ..demo.scenes import make_scene
from ..descriptions import DemoDescription
from ..errors import DataError
from ..files import FileSet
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
