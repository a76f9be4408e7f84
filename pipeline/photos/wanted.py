"""The pictures that the index names, and the test that a file is one of them."""

from pathlib import Path
from typing import NamedTuple

from ..common.errors import DataError
from ..common.pictures import decode_picture
from ..index.table import Box, read_index


class Wanted(NamedTuple):
    image_id: int
    file_name: str
    width: int
    height: int
    bbox_xyxy: Box  # one of its boxes

    def check(self, data: bytes, name: str) -> None:
        width, height = decode_picture(data, name).size
        if (width, height) != (self.width, self.height):
            raise DataError(
                f"{name} is {width} x {height}, but its boxes were drawn on a picture of "
                f"{self.width} x {self.height}"
            )


def read_wanted(index: Path) -> list[Wanted]:
    wanted: dict[int, Wanted] = {}
    for batch in read_index(index).select_columns(list(Wanted._fields)).iter(10_000):
        batch["bbox_xyxy"] = map(tuple, batch["bbox_xyxy"])
        for photo in map(Wanted, *(batch[field] for field in Wanted._fields)):
            wanted.setdefault(photo.image_id, photo)
    return sorted(wanted.values())
