"""Frames in the top left corner of a larger array, so that one program serves many sizes.

Code that takes a `Size` gives, inside the frame, the result that it would give without padding.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

# A frame's rows and columns as int32 (2,), known only at run time; None if it fills its array.
Size = Any


def in_cells(size: Size, cell: int) -> Size:
    """The size in cells of `cell` x `cell` pixels, counting those that the frame fills in part."""
    return None if size is None else (size + (cell - 1)) // cell


def masked(x: Array, size: Size) -> Array:
    """x (..., H, W) with zeros beyond the frame."""
    if size is None:
        return x
    rows, columns = (jnp.arange(n) < end for n, end in zip(x.shape[-2:], size, strict=True))
    return jnp.where(rows[:, None] & columns, x, jnp.zeros((), x.dtype))


def extended(x: Array, size: Size) -> Array:
    """x (N, H, W) with the frame's last row and column repeated beyond it."""
    if size is None:
        return x
    rows, columns = (
        jnp.minimum(jnp.arange(n), end - 1) for n, end in zip(x.shape[1:], size, strict=True)
    )
    return x[:, rows[:, None], columns]
