"""Lay out a demo scene: a few coloured shapes, some of which look alike."""

import random
from dataclasses import dataclass

from .description import DemoDescription

SHAPES = ("square", "ring", "flag")
# Far apart in hue, so that a change of brightness or contrast never turns one into another.
COLOURS = {
    "red": (230, 40, 40),
    "green": (40, 200, 60),
    "blue": (50, 90, 245),
    "yellow": (240, 220, 40),
    "purple": (200, 60, 220),
}
SHORT_SIDE = (0.66, 0.88)
GAP = 2


@dataclass(frozen=True)
class Figure:
    colour: str
    shape: str
    x: int
    y: int
    size: int

    def centre(self, axis: int) -> float:
        return (self.x, self.y)[axis] + self.size / 2

    def touches(self, other: "Figure") -> bool:
        reach = (self.size + other.size) / 2 + GAP
        return all(abs(self.centre(axis) - other.centre(axis)) < reach for axis in (0, 1))


@dataclass(frozen=True)
class Scene:
    width: int
    height: int
    background: int  # a grey level
    figures: tuple[Figure, ...]


def make_scene(demo: DemoDescription, seed: int, image_id: int) -> Scene:
    """The scene depends on these arguments alone, so it can be drawn without its annotations."""
    rng = random.Random(f"scene {seed} {image_id}")
    sides = [demo.picture_size, round(demo.picture_size * rng.uniform(*SHORT_SIDE))]
    rng.shuffle(sides)
    width, height = sides
    count = rng.randint(3, 5)
    figures: list[Figure] = []
    while len(figures) < 3:
        figures = _place(_choose_looks(count, rng), width, height, demo, rng)
    return Scene(width, height, rng.randint(15, 60), tuple(figures))


def _choose_looks(count: int, rng: random.Random) -> list[tuple[str, str]]:
    """The second figure is the first's twin, and the others each have a colour of their own.

    So no phrase hangs on shape alone, which a miniature takes far longer than colour to learn.
    """
    looks = [(colour, rng.choice(SHAPES)) for colour in rng.sample(list(COLOURS), count - 1)]
    return [looks[0], *looks]


def _place(
    looks: list[tuple[str, str]], width: int, height: int, demo: DemoDescription, rng: random.Random
) -> list[Figure]:
    """Place figures until one finds no room."""
    figures: list[Figure] = []
    for colour, shape in looks:
        for _ in range(50):
            size = round(demo.picture_size * rng.uniform(*demo.object_size))
            x, y = rng.randint(1, width - size - 1), rng.randint(1, height - size - 1)
            figure = Figure(colour, shape, x, y, size)
            if not any(figure.touches(other) for other in figures):
                figures.append(figure)
                break
        else:
            break
    return figures
