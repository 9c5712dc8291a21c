"""Training methods as pure functions of a state and a batch, and their maths."""

from dcjax.methods.co_training import CoTraining
from dcjax.methods.common_domain import CommonDomain
from dcjax.methods.confidence import error_confidence, refine_confidence
from dcjax.methods.distillation import distillation_loss
from dcjax.methods.self_training import SelfTraining
from dcjax.methods.source_task import SourceTask
from dcjax.methods.stage import Stage, State, ema, initial_state
from dcjax.methods.style import transfer_style
from dcjax.methods.supervised import Supervised
from dcjax.methods.synthproj import SynthProj
from dcjax.networks import DCPlugin

__all__ = [
    "CoTraining",
    "CommonDomain",
    "DCPlugin",
    "SelfTraining",
    "SourceTask",
    "Stage",
    "State",
    "Supervised",
    "SynthProj",
    "distillation_loss",
    "ema",
    "error_confidence",
    "initial_state",
    "refine_confidence",
    "transfer_style",
]
