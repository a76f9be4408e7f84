"""The `shards` settings."""

from typing import Annotated

from pydantic import Field

from pipeline.common.schema import Count, Fraction, Section, Seed, Whole


class Shards(Section):
    views: Whole
    seed: Seed
    crop: Fraction | None
    flip: Fraction | None
    jitter: Fraction
    blur: Fraction
    max_side: Count | None = None
    max_megapixels: Annotated[float, Field(gt=0)] = 100
    masks: bool = False
