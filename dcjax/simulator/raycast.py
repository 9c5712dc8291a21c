"""Casts a grid of forward-looking rays into a scene."""

from typing import NamedTuple

import cv2
import numpy as np

from dcjax.simulator.scene import FIRST_SHAPE, ROAD, SKY, VERGE, Form, Scene, Shape, Vector, noise

NEAR, FAR = 0.5, 200.0  # Metres. Nothing is seen outside this range.


class Rays(NamedTuple):
    """Rays from `origin` along (x, y, 1), with x and y (rows, columns) float32."""

    origin: Vector
    x: np.ndarray
    y: np.ndarray

    def at(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.origin[0] + t * self.x, self.origin[1] + t * self.y, self.origin[2] + t


def turn(direction: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Rotates (3, ...) vectors by a rotation vector in radians."""
    return np.einsum("ij,j...->i...", cv2.Rodrigues(angles)[0].astype(np.float32), direction)


def aim(origin: Vector, direction: np.ndarray) -> Rays:
    """Rays along `direction` (3, rows, columns), whose z must be positive."""
    return Rays(origin, direction[0] / direction[2], direction[1] / direction[2])


def _hit_ground(scene: Scene, rays: Rays) -> tuple[np.ndarray, np.ndarray]:
    terrain, (x0, y0, z0) = scene.terrain, rays.origin
    a = terrain.camber * rays.x**2 + terrain.sag
    b = 2 * terrain.camber * x0 * rays.x + 2 * terrain.sag * z0 - rays.y
    clearance = y0 - terrain.height(x0, z0)
    # This form of the quadratic's root stays exact as the ground becomes flat.
    t = 2 * clearance / (b + np.sqrt(b**2 + 4 * a * clearance))
    t = np.where((t > 0) & (t < FAR), t, FAR)

    x, _, z = rays.at(t)
    verge = (np.abs(terrain.across(x, z)) > terrain.half_width) & (t < FAR)
    tufts = terrain.verge.roughness * noise(x / terrain.verge.grain, t * 0, z / terrain.verge.grain)
    hit = np.where(t < FAR, ROAD + verge * (VERGE - ROAD), SKY)
    return t * (1 - verge * tufts / clearance), hit


def _slab(origin: float, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where rays enter and leave the interval -1..1."""
    first, second = (-1 - origin) / direction, (1 - origin) / direction
    return np.minimum(first, second), np.maximum(first, second)


def _ball(origin: list[float], direction: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Where rays enter and leave the unit disc or ball; NaN if they miss it."""
    length = sum(d * d for d in direction)
    middle = sum(-o * d for o, d in zip(origin, direction, strict=True)) / length
    # Measuring from the closest approach avoids cancellation on thin, far poles.
    miss = sum((o + middle * d) ** 2 for o, d in zip(origin, direction, strict=True))
    half = np.sqrt((1 - miss) / length)
    return middle - half, middle + half


def _hit_shape(
    shape: Shape, axes: np.ndarray, rays: Rays, margin: float, pulses: bool
) -> np.ndarray:
    """The distance along z to each ray's hit, or NaN. `rays.origin` is relative to the centre."""
    # In its own axes, and in units of its half-extents, the solid reaches from -1 to 1.
    to_unit = axes / (np.array(shape.half)[:, None] + margin)
    origin = (to_unit @ rays.origin).tolist()
    direction = [
        a * rays.x + b * rays.y + c if a and b else a * rays.x + c if a else b * rays.y + c
        for a, b, c in to_unit.tolist()
    ]

    if shape.form == Form.ELLIPSOID:
        enter, leave = _ball(origin, direction)
    else:
        enter, leave = _slab(origin[1], direction[1])
        if shape.form == Form.CYLINDER:
            spans = [_ball(origin[::2], direction[::2])]
        else:
            spans = [_slab(origin[axis], direction[axis]) for axis in (0, 2)]
        for first, last in spans:
            enter, leave = np.maximum(enter, first), np.minimum(leave, last)
    hit = (enter < leave) & (enter > NEAR)

    material = shape.material
    holes = max(material.holes, material.clear if pulses else 0)
    if holes or material.roughness:
        chance = noise(*(axis / material.grain for axis in rays.at(enter)))
        hit &= chance >= holes
        enter += material.roughness * (1 - chance)
    return np.where(hit, enter, np.nan)


def _overlap(
    low: np.ndarray, high: np.ndarray, ahead: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """For each shape, the start and stop of the rows of `slopes` whose rays may pass through it."""
    inside = (slopes.max(1) >= (low / ahead).min(0)[:, None]) & (
        slopes.min(1) <= (high / ahead).max(0)[:, None]
    )
    stop = (len(slopes) - inside[:, ::-1].argmax(1)) * inside.any(1)
    return np.stack([inside.argmax(1), stop], 1)


def cast(
    scene: Scene, rays: Rays, *, time: float = 0.0, divergence: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Finds what each ray meets first, testing each shape only on the rays near it.

    Args:
        time: Seconds for which shapes have moved.
        divergence: For LiDAR pulses, their half-angle in radians. Pulses pass through glass, and
            are reflected by any edge that they graze.

    Returns:
        The distance along z (FAR for the sky) and an index into `scene.materials`, per ray.
    """
    solids = scene.solids
    centre = solids["centre"] - rays.origin + np.outer(solids["speed"] * time, (0, 0, 1))
    margin = (divergence or 0.0) * np.abs(centre[:, 2])
    bound = np.einsum("nij,ni->jn", np.abs(scene.axes), solids["half"] + margin[:, None])
    low, high = centre.T - bound, centre.T + bound
    ahead = np.maximum([low[2], high[2]], NEAR)
    rows = _overlap(low[1], high[1], ahead, rays.y)
    columns = _overlap(low[0], high[0], ahead, rays.x.T)
    visible = (high[2] > NEAR) & (rows[:, 1] > 0) & (columns[:, 1] > 0)

    with np.errstate(divide="ignore", invalid="ignore"):  # A miss is a NaN, which compares false.
        distance, hit = _hit_ground(scene, rays)
        for index in sorted(np.flatnonzero(visible), key=low[2].__getitem__):
            window = slice(*rows[index]), slice(*columns[index])
            nearest = distance[window]
            if nearest.max() < low[2, index]:
                continue
            local = Rays(tuple((-centre[index]).tolist()), rays.x[window], rays.y[window])
            shape, axes, is_pulse = scene.shapes[index], scene.axes[index], divergence is not None
            t = _hit_shape(shape, axes, local, float(margin[index]), is_pulse)
            closer = t < nearest
            np.copyto(nearest, t, where=closer)
            np.copyto(hit[window], FIRST_SHAPE + index, where=closer)
    return distance, hit
