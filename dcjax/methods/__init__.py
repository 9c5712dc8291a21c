"""Training methods as pure functions of a state and a batch, and their maths."""

from dcjax.methods.dcplugin.co_training import CoTraining as CoTraining
from dcjax.methods.dcplugin.common_domain import CommonDomain as CommonDomain
from dcjax.methods.fslnkd.distillation import distillation_loss as distillation_loss
from dcjax.methods.fslnkd.self_training import SelfTraining as SelfTraining
from dcjax.methods.method import Context as Context
from dcjax.methods.method import Method as Method
from dcjax.methods.method import Needs as Needs
from dcjax.methods.method import Setting as Setting
from dcjax.methods.registry import METHODS as METHODS
from dcjax.methods.source_task import SourceTask as SourceTask
from dcjax.methods.stage import Stage as Stage
from dcjax.methods.stage import State as State
from dcjax.methods.stage import ema as ema
from dcjax.methods.stage import gradient_step as gradient_step
from dcjax.methods.stage import initial_state as initial_state
from dcjax.methods.stage import predict as predict
from dcjax.methods.stage import predict_both as predict_both
from dcjax.methods.stage import start_optimizers as start_optimizers
from dcjax.methods.supervised import Supervised as Supervised
from dcjax.methods.synthproj import SynthProj as SynthProj
from dcjax.networks import DCPlugin as DCPlugin
from dcjax.networks.refinement import error_confidence as error_confidence
from dcjax.networks.refinement import refine_confidence as refine_confidence
from dcjax.ops.style import transfer_style as transfer_style
from dcjax.ops.style import unit_rgb as unit_rgb
