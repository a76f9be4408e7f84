"""The versions of the libraries on which a fingerprint's or a shard's bytes depend."""

import sys
from functools import cache
from importlib.metadata import version

import cv2

LIBRARIES = (
    *("albucore", "albumentations", "imagecodecs", "ImageHash", "numpy", "pi-heif", "pillow"),
    *("pycocotools", "scipy", "simplejpeg", "tifffile", "webdataset"),
)


@cache
def library_versions() -> dict[str, str]:
    python = "{}.{}".format(*sys.version_info)
    return {"Python": python, "OpenCV": cv2.__version__} | {n: version(n) for n in LIBRARIES}
