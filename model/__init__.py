"""Networks, token reduction, losses and prediction. Knows no shard."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .attbalance import attbalance_loss, relative_rho
    from .blurring import blur_tokens
    from .grounder import Grounder, Prediction
    from .momentum import MomentumModel
    from .token_blurring import TokenBlurring

__all__ = [
    "Grounder",
    "MomentumModel",
    "Prediction",
    "TokenBlurring",
    "attbalance_loss",
    "blur_tokens",
    "relative_rho",
]
_MODULES = {
    "Grounder": "grounder",
    "MomentumModel": "momentum",
    "Prediction": "grounder",
    "TokenBlurring": "token_blurring",
    "attbalance_loss": "attbalance",
    "blur_tokens": "blurring",
    "relative_rho": "attbalance",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that the two methods can be used without loading transformers.
    if name in _MODULES:
        return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
