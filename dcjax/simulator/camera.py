"""A pinhole camera, and the picture it takes."""

from typing import NamedTuple

import cv2
import numpy as np

from dcjax.simulator.raycast import Rays
from dcjax.simulator.scene import FIRST_SHAPE, ROAD, SKY, Form, Scene, Vector, noise


class Camera(NamedTuple):
    """Height and width, focal length and the horizon's row, all in pixels."""

    size: tuple[int, int]
    focal: float
    horizon: float

    @property
    def intrinsics(self) -> np.ndarray:
        middle = (self.size[1] - 1) / 2
        return np.array([[self.focal, 0, middle], [0, self.focal, self.horizon], [0, 0, 1]])

    def directions(self) -> np.ndarray:
        """The direction (3, H, W) of the ray through each pixel, with y up and z = 1."""
        row, column = np.indices(self.size, np.float32)
        x, y = column - (self.size[1] - 1) / 2, self.horizon - row
        return np.stack([x / self.focal, y / self.focal, np.ones_like(x)])


class Look(NamedTuple):
    """Colours of sky and light, the sun's share of the light, visibility in metres, and noise."""

    sky: Vector
    light: Vector
    sun: float
    visibility: float
    noise: float


LOOKS: dict[str, Look | None] = {
    "random": None,  # Each frame has its own textures and light; see `shading`.
    "day": Look((0.8, 0.9, 1.0), (1.15, 1.12, 1.05), 0.7, 900, 0.01),
    "dusk": Look((0.75, 0.45, 0.35), (0.7, 0.5, 0.45), 0.4, 300, 0.025),
    "fog": Look((0.75, 0.76, 0.78), (0.85, 0.87, 0.9), 0.05, 60, 0.01),
    "indoors": Look((1.0, 1.0, 1.0), (1.25, 1.2, 1.1), 0.35, 900, 0.02),
}
# Along these axes a solid ends in a flat face, which counts in the normal only on that face.
_FLAT_AXES = {
    Form.BOX: (True, True, True),
    Form.CYLINDER: (False, True, False),
    Form.ELLIPSOID: (False, False, False),
}


def _facing(scene: Scene, points: np.ndarray, hit: np.ndarray, sun: np.ndarray) -> np.ndarray:
    """The cosine between the sun and the surface's normal, for points (3, M) on shapes."""
    index, solids = hit - FIRST_SHAPE, scene.solids
    cos, sin = np.cos(solids["yaw"]).take(index), np.sin(solids["yaw"]).take(index)

    def unturn(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.stack([cos * x - sin * z, np.broadcast_to(y, cos.shape), sin * x + cos * z])

    half = solids["half"].T.take(index, 1)
    unit = unturn(*(points - solids["centre"].T.take(index, 1))) / half
    flat = np.array([_FLAT_AXES[shape.form] for shape in scene.shapes]).T.take(index, 1)
    normal = unit / half * (~flat | (np.abs(unit) > 0.99))
    return (normal * unturn(*sun)).sum(0) / np.sqrt((normal**2).sum(0) + 1e-9)


def photograph(
    scene: Scene,
    rays: Rays,
    distance: np.ndarray,
    hit: np.ndarray,
    look: Look,
    rng: np.random.Generator,
) -> np.ndarray:
    """Shades what `cast` found into a uint8 (H, W, 3) image.

    Textures, lane markings and shadows put edges in the image where depth has none.
    """
    x, y, z = points = np.stack(rays.at(distance))
    sun = rng.normal((0, 1, -0.3), (0.8, 0.2, 0.8)).astype(np.float32)
    sun /= np.linalg.norm(sun)
    facing = np.full_like(distance, sun[1])
    solid = hit >= FIRST_SHAPE
    facing[solid] = _facing(scene, points[:, solid], hit[solid], sun)

    grain, contrast = (scene.materials[name].take(hit) for name in ("grain", "contrast"))
    texture = 1 + contrast * (2 * noise(*(points / grain)) - 1)
    lane = np.abs(np.abs(scene.terrain.across(x, z)) % 3.2 - 1.6) > 1.53
    texture[lane & (hit == ROAD) & (z % 9 < rng.uniform(0, 12))] = 2.2

    # Shadows of things out of view: a random map of the ground, carried upwards along the sun.
    shade = cv2.resize(rng.random((32, 32), np.float32), (256, 256), interpolation=cv2.INTER_CUBIC)
    u, v = 128 + 2 * (x - y * sun[0]), 2 * (z - y * sun[2])
    shade = cv2.remap(shade, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    lit = np.clip(20 * (shade - rng.uniform(0, 0.6)), 0, 1) * np.maximum(facing, 0)
    brightness = texture * (1 - look.sun + 1.4 * look.sun * lit)

    clear = np.exp(-distance / look.visibility) * (hit != SKY)
    exposure = rng.uniform(0.75, 1.4) * rng.uniform(0.93, 1.07, 3)
    channels = []
    for colour, light, sky, gain in zip(
        scene.materials["colour"].T, look.light, look.sky, exposure.tolist(), strict=True
    ):
        channels.append(gain * (sky + clear * (light * colour.take(hit) * brightness - sky)))
    image = cv2.GaussianBlur(cv2.merge(channels), (0, 0), rng.uniform(0.5, 1.1))
    image += (rng.random(image.shape, np.float32) - 0.5) * (look.noise * 12**0.5)
    return np.clip(255 * image, 0, 255).astype(np.uint8)
