"""Training methods as pure functions of a state and a batch, and their maths."""

from dcjax.methods.co_training import CoTraining
from dcjax.methods.common_domain import CommonDomain
from dcjax.methods.confidence import error_confidence, refine_confidence
from dcjax.methods.stage import Stage, State, ema
from dcjax.methods.style import transfer_style
from dcjax.networks import DCPlugin

__all__ = [
    "CoTraining",
    "CommonDomain",
    "DCPlugin",
    "Stage",
    "State",
    "ema",
    "error_confidence",
    "refine_confidence",
    "transfer_style",
]
