"""The `shards` settings."""

from pipeline.common.schema import Fraction, Section, Seed, Whole


class Shards(Section):
    views: Whole
    seed: Seed
    crop: Fraction | None
    flip: Fraction | None
    jitter: Fraction
    blur: Fraction
