"""What `model` takes from `pipeline.common` to declare settings."""

from typing import TYPE_CHECKING

# In a workspace `pipeline` is a top-level package; when installed, it lies under `tobvg`.
if TYPE_CHECKING or __package__ == "model":
    from pipeline.common.components import Components, with_component_settings
    from pipeline.common.schema import Count, Fraction, Section, Weight, Whole, describe_faults
else:
    from ..pipeline.common.components import Components, with_component_settings
    from ..pipeline.common.schema import Count, Fraction, Section, Weight, Whole, describe_faults

__all__ = [
    "Components",
    "Count",
    "Fraction",
    "Section",
    "Weight",
    "Whole",
    "describe_faults",
    "with_component_settings",
]
