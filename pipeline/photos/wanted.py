"""The pictures that the index names, and the test that a file is one of them."""

from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc
from PIL import Image

from ..common.errors import DataError
from ..common.pictures import decode_picture
from ..index.table import Box, read_pictures, read_table, rows_of


class Wanted(NamedTuple):
    image_id: int
    file_name: str
    width: int = 0  # 0 while it is still to be measured
    height: int = 0
    bbox_xyxy: Box | None = None  # that of its first phrase

    def decode(self, data: bytes, name: str) -> Image.Image:
        picture = decode_picture(data, name)
        self.check_size(*picture.size, name)
        return picture

    def check_size(self, width: int, height: int, name: str) -> None:
        if self.width and (width, height) != (self.width, self.height):
            raise DataError(
                f"{name} is {width} x {height}, but its boxes were drawn on a picture of "
                f"{self.width} x {self.height}"
            )


def read_wanted(index: Path) -> list[Wanted]:
    """In the order of the labels."""
    table = read_table(index, list(Wanted._fields))
    firsts = pc.index_in(read_pictures(index, ["image_id"])["image_id"], table["image_id"])
    return [
        Wanted(**row)._replace(bbox_xyxy=row["bbox_xyxy"] and tuple(row["bbox_xyxy"]))
        for row in rows_of(table.take(firsts))
    ]
