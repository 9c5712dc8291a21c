"""Pixel-to-region distillation (FSLNKD, section 3.2), as docs/few-shot.md reconstructs it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def _pool(features: Array, rows: int, columns: int) -> Array:
    """Means of (N, H, W, C) over a grid whose cells differ in size by at most a pixel."""

    def cells(count: int, size: int) -> np.ndarray:
        member = np.arange(size) * count // size == np.arange(count)[:, None]
        return (member / member.sum(1, keepdims=True)).astype(np.float32)

    _, height, width, _ = features.shape
    if (rows, columns) == (height, width):
        return features
    return jnp.einsum("rh,sw,nhwc->nrsc", cells(rows, height), cells(columns, width), features)


def _unit(features: Array) -> Array:
    # The epsilon gives a pixel whose features a ReLU has all silenced a finite gradient.
    return features * lax.rsqrt(jnp.sum(features**2, -1, keepdims=True) + 1e-6)


def region_log_probabilities(features: Array, regions: int, temperature: float) -> Array:
    """Each pixel's log-softmax over its similarity to the regions (Eq. 7), (N, regions, H * W)."""
    batch, height, width, channels = features.shape
    pixels = _unit(features)
    cells = _unit(_pool(pixels, min(regions, height), min(regions, width)))
    flat = (x.reshape(batch, -1, channels) for x in (cells, pixels))
    return jax.nn.log_softmax(jnp.einsum("nrc,npc->nrp", *flat) / temperature, 1)


def distillation_loss(
    student: Array, teacher: Array, regions: int = 8, temperature: float = 0.1
) -> Array:
    """FSLNKD, Eq. 6: the mean over pixels of KL(teacher || student), over regions.

    Each network is compared with its own regions, so the two sets of features (N, h, w, C) may
    differ in channels and in resolution. No gradient reaches the teacher's.
    """
    grid = np.minimum(student.shape[1:3], teacher.shape[1:3]).tolist()
    ours, theirs = (
        region_log_probabilities(_pool(features.astype(jnp.float32), *grid), regions, temperature)
        for features in (student, lax.stop_gradient(teacher))
    )
    return jnp.sum(jnp.exp(theirs) * (theirs - ours), 1).mean()
