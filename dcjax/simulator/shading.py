"""Pictures in which textures, light and the camera's flaws are all drawn at random.

No single one is realistic. They vary so widely that a network has to rely on what all images share.
"""

import math

import cv2
import numpy as np

from dcjax.simulator.parts import Rng, log_uniform
from dcjax.simulator.raycast import Rays
from dcjax.simulator.scene import FIRST_SHAPE, ROAD, SKY, Scene, noise
from dcjax.simulator.textures import TEXTURES, fractal, read_textures


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", first, second)


def _normals(points: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Unit normals (3, H, W) towards the camera, from the neighbours on each pixel's own side."""
    tangents = []
    for axis in (1, 2):
        steps = np.diff(points, axis=axis)
        first, last = steps.take([0], axis), steps.take([-1], axis)
        before, after = np.concatenate([first, steps], axis), np.concatenate([steps, last], axis)
        tangents.append(np.where(np.abs(before[2]) < np.abs(after[2]), before, after) / distance)
    normals = np.cross(tangents[1], tangents[0], axis=0)
    return normals / (np.sqrt(_dot(normals, normals)) + 1e-12)


def _albedo(
    scene: Scene, points: np.ndarray, hit: np.ndarray, footprint: np.ndarray, rng: Rng
) -> np.ndarray:
    """(H, W, 3). Shapes of one material share a texture, so only light tells them apart."""
    materials = scene.materials
    kinds = np.unique(materials["colour"], axis=0, return_inverse=True)[1].ravel()
    number, size, strength, shift = rng.random((4, len(kinds)), np.float32)[:, kinds]
    strength = 1.5 * materials["contrast"] * strength + rng.uniform(0, 0.7) * shift**3
    size = materials["grain"] * 2 * 12**size

    # The texture lies on whichever face of the solid's own box is closest; the ground is a slab.
    ground = np.zeros((FIRST_SHAPE, 3), np.float32)
    centre = np.r_[ground, scene.solids["centre"]].T.take(hit, 1)
    half = np.r_[ground + np.array([1e6, 1e-6, 1e6], "f4"), scene.solids["half"]].T.take(hit, 1)
    axes = np.r_[[np.eye(3, dtype=np.float32)] * FIRST_SHAPE, scene.axes].transpose(1, 2, 0)
    x, y, z = local = np.einsum("ijhw,jhw->ihw", axes.take(hit, 2), points - centre)
    across, up, along = np.abs(local) / half
    is_top = (up >= np.maximum(across, along)) | (hit < FIRST_SHAPE)
    u, v = np.where(is_top | (along > across), x, z), np.where(is_top, z, y)

    size = size.take(hit)
    texels = read_textures(
        np.floor(TEXTURES * number).take(hit), u / size + 7 * size, v / size, footprint / size
    )
    texels *= strength.take(hit)[..., None]
    is_leafy = materials["roughness"].take(hit) > 0
    blotches = 1.4 * noise(*(points / materials["grain"].take(hit))) - 0.7
    texels += (blotches * is_leafy * (hit >= FIRST_SHAPE))[..., None]
    lane = np.abs(np.abs(scene.terrain.across(x, z)) % 3.2 - 1.6) > 1.53
    texels[lane & (hit == ROAD) & (z % 9 < rng.uniform(0, 12))] = 0.8
    return materials["colour"].take(hit, 0) * np.exp(0.7 * texels)


def _cast_shadows(distance: np.ndarray, rng: Rng) -> np.ndarray:
    """0 in a shadow and 1 outside. Whatever stands in front shades a place beside it."""
    inverse, lit = 1 / distance, np.ones_like(distance)
    step = rng.normal((0, 0.5), 1, 2) * rng.uniform(2, 6)
    for reach in (1, 2, 4):
        there, back = (
            cv2.warpAffine(
                inverse,
                np.c_[np.eye(2), np.rint(sign * reach * step)],
                inverse.shape[::-1],
                flags=cv2.INTER_NEAREST,
                borderMode=cv2.BORDER_REPLICATE,
            )
            for sign in (1, -1)
        )
        # On a plane, inverse depth rises as much towards the light as it falls away from it.
        lit *= np.minimum(there - inverse, there + back - 2 * inverse) < 0.02 * reach * inverse
    return cv2.GaussianBlur(lit, (0, 0), rng.uniform(0.7, 4))


def _light(
    points: np.ndarray, view: np.ndarray, distance: np.ndarray, gloss: np.ndarray, rng: Rng
) -> tuple[np.ndarray, np.ndarray]:
    """The diffuse light (H, W, 3) and the highlights (H, W), from a sun, a lamp and the sky."""
    normals, usual = _normals(points, distance), float(np.median(distance[::8, ::8]))
    sun = rng.normal((0, 0.8, -0.4), (0.8, 0.4, 0.6)).astype(np.float32)
    sun /= np.linalg.norm(sun)
    facing = _dot(normals, sun)
    # Shadows of things out of view: a random map of the ground, carried upwards along the sun.
    x, y, z = points * np.float32(rng.uniform(10, 60) / usual)
    shade = fractal(rng, 64, rng.uniform(1.2, 2.5))
    shade = cv2.remap(shade, x - y * sun[0], z - y * sun[2], 1, borderMode=cv2.BORDER_WRAP)
    lit = np.clip(log_uniform(rng, 0.3, 8) * (shade + rng.uniform(0, 3)), 0, 1)
    lit *= 1 + rng.choice([0, 0.5, 1]).item() * (_cast_shadows(distance, rng) - 1)

    to_lamp = (usual * rng.normal((0, 0.6, 0.6), 0.5)).astype(np.float32)[:, None, None] - points
    squared = _dot(to_lamp, to_lamp)
    lamp = np.abs(_dot(normals, to_lamp)) / np.sqrt(squared) / (0.3 + squared / usual**2)
    # Corners, and places just behind an outline, see less of the sky.
    level = np.log(distance)
    hollow = sum(np.clip(level - cv2.blur(level, (n, n)), 0, 0.06) for n in (9, 31))
    ambient = (1 + 0.3 * normals[1]) * np.clip(1 - rng.uniform(-2, 5) * hollow, 0, 1)

    shares = rng.dirichlet((2, 1.2, 0.8))[:, None] * rng.lognormal(0, 0.07, (3, 3))
    sources = cv2.merge([ambient, 1.8 * lit * np.maximum(facing, 0), lamp])
    mirrored = np.maximum(_dot(view, sun) - 2 * facing * _dot(view, normals), 0)
    return cv2.transform(sources, shares.T), gloss * lit * mirrored**12


def _develop(radiance: np.ndarray, rng: Rng) -> np.ndarray:
    """What a camera makes of the light: exposure, blur, noise, perhaps no colour, and JPEG."""
    image = cv2.GaussianBlur(radiance, (0, 0), rng.uniform(0.45, 0.95))
    middle, bright = np.percentile(image[::8, ::8], (50, 85)).tolist()
    exposure = rng.uniform(0.25, 0.75) / (math.sqrt(middle * bright) + 1e-3)
    saturation = 0 if rng.random() < 0.22 else rng.uniform(0.3, 1.1)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    image = cv2.transform(image, exposure * mixing * rng.lognormal(0, 0.06 * saturation, (3, 1)))
    image = cv2.pow(np.maximum(image, 0), rng.uniform(0.6, 1.2))
    grain = rng.standard_normal((*image.shape[:2], 3 if saturation else 1), np.float32)
    image = (255 * (image + log_uniform(rng, 0.002, 0.025) * grain)).clip(0, 255).astype(np.uint8)
    quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 101))
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR))


def random_photograph(
    scene: Scene, rays: Rays, distance: np.ndarray, hit: np.ndarray, focal: float, rng: Rng
) -> np.ndarray:
    """Shades what `cast` found into a uint8 (H, W, 3) image, for a `focal` length in pixels."""
    distance = distance.astype(np.float32)
    points = np.stack(rays.at(distance)).astype(np.float32)
    view = np.stack([rays.x, rays.y, np.ones_like(rays.x)])
    view /= np.sqrt(_dot(view, view))
    gloss = (rng.random(len(scene.materials["grain"]), np.float32) ** 4).take(hit)
    diffuse, highlights = _light(points, view, distance, gloss, rng)
    radiance = _albedo(scene, points, hit, distance / focal, rng) * diffuse + highlights[..., None]

    clouds = cv2.resize(fractal(rng, 32, 2.0), distance.shape[::-1], interpolation=cv2.INTER_CUBIC)
    blue = np.clip(rng.normal(0.3, 0.5) + 0.3 * clouds, 0, 1)[..., None]
    sky = rng.uniform(0.6, 2) * (1 - blue * np.array([0.6, 0.35, 0], "f4"))
    clear = (np.exp(-distance / log_uniform(rng, 200, 5000)) * (hit != SKY))[..., None]
    return _develop(sky + clear * (radiance - sky), rng)
