"""The hosts, encoder families and loss terms in this tree, and the schemas with all their keys."""

from pathlib import Path

from .config import LossConfig, ModelConfig
from .shared import Components, with_component_settings

HOSTS, FAMILIES, LOSSES = (
    Components(f"{__package__}.{folder}", Path(__file__).with_name(folder))
    for folder in ("hosts", "encoders", "losses")
)
FullModelConfig = with_component_settings(
    "FullModelConfig", ModelConfig, HOSTS, FAMILIES, module=__name__
)
FullLossConfig = with_component_settings("FullLossConfig", LossConfig, LOSSES, module=__name__)
