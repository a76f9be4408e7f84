"""Networks, token reduction, losses and prediction. Knows no shard."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .methods.attbalance import attbalance_loss, relative_rho
    from .methods.blurring import blur_tokens
    from .methods.momentum import MomentumModel
    from .methods.token_blurring import TokenBlurring
    from .prediction.calibration import Match, Prediction
    from .prediction.detections import to_supervision
    from .prediction.grounder import Grounder

__all__ = [
    "Grounder",
    "Match",
    "MomentumModel",
    "Prediction",
    "TokenBlurring",
    "attbalance_loss",
    "blur_tokens",
    "relative_rho",
    "to_supervision",
]
_MODULES = {
    "Grounder": "prediction.grounder",
    "Match": "prediction.calibration",
    "MomentumModel": "methods.momentum",
    "Prediction": "prediction.calibration",
    "TokenBlurring": "methods.token_blurring",
    "attbalance_loss": "methods.attbalance",
    "blur_tokens": "methods.blurring",
    "relative_rho": "methods.attbalance",
    "to_supervision": "prediction.detections",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that the two methods can be used without loading transformers.
    if name in _MODULES:
        return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
