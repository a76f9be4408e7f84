"""Which expressions are wanted, as `train.filter` and `open_shards` say it."""

from typing import Self

from pydantic import Field, model_validator

from ..common.schema import Count, Fraction, Section


class Filter(Section):
    """An empty list leaves nothing out, and limits include their ends."""

    datasets: list[str] = Field(default=[])
    categories: list[str] = Field(default=[])
    without_categories: list[str] = Field(default=[])
    min_box_ratio: Fraction = 0.0
    max_box_ratio: Fraction = 1.0
    min_words: Count = 1
    max_words: Count | None = None
    generated: bool | None = None

    @property
    def acts(self) -> bool:
        return self != Filter()

    @model_validator(mode="after")
    def _limits_are_in_order(self) -> Self:
        if self.min_box_ratio > self.max_box_ratio:
            raise ValueError("min_box_ratio is above max_box_ratio")
        if self.max_words and self.min_words > self.max_words:
            raise ValueError("min_words is above max_words")
        return self
