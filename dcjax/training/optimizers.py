"""Optimisers and learning-rate schedules, by name."""

from typing import Any

import jax
import optax

from dcjax.networks.base import Tree

OPTIMIZERS = "adam", "adamw", "muon"
SCHEDULES = "constant", "cosine", "steps"


def _matrices(params: Tree) -> Tree:
    """Tells Muon to read each kernel as (everything else, outputs), and leave the rest to Adam."""

    def axes(leaf: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        if leaf.ndim < 2 or leaf.shape[-1] == 1:
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)

    return jax.tree.map(axes, params)


def make_optimizer(
    steps: int,
    parts: int = 1,
    *,
    name: str,
    learning_rate: float,
    schedule: str = "constant",
    warmup_steps: int = 0,
    weight_decay: float = 0.0,
    clip: float = 0.0,
    drop: float = 0.2,
) -> optax.GradientTransformation:
    """An optimiser for a stage of `steps` steps. Weight decay follows PyTorch's Adam and AdamW.

    The schedule "steps" is FSLNKD's: the rate is multiplied by `drop` after 10, 15 and 20 of 25
    epochs, or at the same shares of any other length. With `parts` microbatches, it
    updates once, by the mean of their gradients.
    """
    warmup = min(warmup_steps, steps - 1)
    end = 0.0 if schedule == "cosine" else learning_rate
    smooth = optax.warmup_cosine_decay_schedule(0.0, learning_rate, warmup, steps, end)
    drops = [share * steps for share in (0.4, 0.6, 0.8) if schedule == "steps"]

    def rate(count: Any) -> Any:
        return smooth(count) * drop ** sum((count >= at) * 1.0 for at in drops)

    if name == "adam":
        rule = optax.chain(optax.add_decayed_weights(weight_decay), optax.adam(rate))
    elif name == "adamw":
        rule = optax.adamw(rate, weight_decay=weight_decay)
    else:
        rule = optax.contrib.muon(
            rate,
            weight_decay=weight_decay,
            consistent_rms=0.2,  # Steps of Adam's size, so that one rate serves both.
            adam_b2=0.99,
            muon_weight_dimension_numbers=_matrices,
        )
    rule = optax.chain(optax.clip_by_global_norm(clip), rule) if clip else rule
    return optax.MultiSteps(rule, parts).gradient_transformation() if parts > 1 else rule
