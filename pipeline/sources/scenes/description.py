"""What pipeline/sources/demo.yaml holds."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from ...transfer.config import YamlModel


class DemoDescription(YamlModel):
    kind: Literal["demo"] = "demo"
    scenes: dict[Literal["train", "val", "test"], PositiveInt] = Field(min_length=1)
    picture_size: int = Field(default=128, ge=48, le=2048)
    object_size: tuple[PositiveFloat, PositiveFloat] = (0.18, 0.40)
    expressions_per_scene: PositiveInt = 5
    mix: dict[Literal["attribute", "position", "relation"], NonNegativeFloat] = Field(
        default={"attribute": 0.50, "position": 0.22, "relation": 0.28}
    )

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        smallest, largest = self.object_size
        if not (0.05 <= smallest <= 0.25 and smallest <= largest <= 0.5):
            raise ValueError("object_size runs from 0.05 to 0.25 at its low end, to at most 0.5")
        if not any(self.mix.values()):
            raise ValueError("mix needs a share above 0")
        return self
