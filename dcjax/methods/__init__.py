"""Training methods as pure functions of a state and a batch, and their maths."""

from dcjax.methods.dcplugin.co_training import CoTraining
from dcjax.methods.dcplugin.common_domain import CommonDomain
from dcjax.methods.fslnkd.distillation import distillation_loss
from dcjax.methods.fslnkd.self_training import SelfTraining
from dcjax.methods.method import Context, Method, Needs, Setting
from dcjax.methods.registry import METHODS
from dcjax.methods.source_task import SourceTask
from dcjax.methods.stage import (
    Stage,
    State,
    ema,
    gradient_step,
    initial_state,
    predict,
    predict_both,
    start_optimizers,
)
from dcjax.methods.supervised import Supervised
from dcjax.methods.synthproj import SynthProj
from dcjax.networks import DCPlugin
from dcjax.networks.refinement import error_confidence, refine_confidence
from dcjax.ops.style import transfer_style, unit_rgb

__all__ = [
    "METHODS",
    "CoTraining",
    "CommonDomain",
    "Context",
    "DCPlugin",
    "Method",
    "Needs",
    "SelfTraining",
    "Setting",
    "SourceTask",
    "Stage",
    "State",
    "Supervised",
    "SynthProj",
    "distillation_loss",
    "ema",
    "error_confidence",
    "gradient_step",
    "initial_state",
    "predict",
    "predict_both",
    "refine_confidence",
    "start_optimizers",
    "transfer_style",
    "unit_rgb",
]
