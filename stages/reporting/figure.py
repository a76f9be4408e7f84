"""A figure of the report."""

from dataclasses import dataclass

from PIL import Image


@dataclass(frozen=True)
class Figure:
    name: str  # of its file
    title: str
    caption: str
    image: Image.Image
