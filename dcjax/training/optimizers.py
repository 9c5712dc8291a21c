"""Optimisers and learning-rate schedules, by name."""

import jax
import optax

from dcjax.methods.stage import Tree

OPTIMIZERS = "adam", "adamw", "muon"
SCHEDULES = "constant", "cosine"


def _matrices(params: Tree) -> Tree:
    """Tells Muon to read each kernel as (everything else, outputs), and leave the rest to Adam."""

    def axes(leaf: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        if leaf.ndim < 2 or leaf.shape[-1] == 1:
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)

    return jax.tree.map(axes, params)


def make_optimizer(
    steps: int,
    *,
    name: str,
    learning_rate: float,
    schedule: str = "constant",
    warmup_steps: int = 0,
    weight_decay: float = 0.0,
    clip: float = 0.0,
) -> optax.GradientTransformation:
    """An optimiser for a stage of `steps` steps. Weight decay follows PyTorch's Adam and AdamW."""
    warmup = min(warmup_steps, steps - 1)
    end = learning_rate if schedule == "constant" else 0.0
    rate = optax.warmup_cosine_decay_schedule(0.0, learning_rate, warmup, steps, end)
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
    return optax.chain(optax.clip_by_global_norm(clip), rule) if clip else rule
