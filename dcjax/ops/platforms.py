"""The one switch between plain operations and the forms that are tuned for a platform.

Every tuned form is chosen through `by_platform`, and gives the same result as the plain one.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array, lax

# Code that is traced inside `with plain_operations(True)` uses no tuned form, as exporters need.
# The value is part of jit's cache key, so a trace made with one value never serves the other.
plain_operations = jax.make_user_context(False)


def by_platform(*arguments: Any, plain: Callable[..., Any], **tuned: Callable[..., Any]) -> Any:
    """Calls the form named for the platform being compiled for (such as `cpu=`), or `plain`."""
    if plain_operations.value:
        return plain(*arguments)
    return lax.platform_dependent(*arguments, default=plain, **tuned)


def materialize(x: Array) -> Array:
    """Returns x, which a CPU then computes once, into memory; see `runtime.compiler_options`.

    XLA would otherwise compute it again inside each transposition, gather or padding that reads
    it, and without vector instructions.
    """
    return by_platform(x, cpu=lax.optimization_barrier, plain=lambda x: x)
