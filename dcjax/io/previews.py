"""Depth in colour, with a scale. Quick enough for every frame of a recording."""

import cv2
import numpy as np

_BAR = 30  # Rows of the scale.
_TURBO = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_TURBO)[0]
_COLOURS = _TURBO[::-1, ::-1]  # RGB, from red for near to blue for far.


def _limits(sparse: np.ndarray) -> tuple[float, float]:
    """The scale's ends in metres, as powers of two, so that most frames of a drive share them."""
    near, far = np.percentile(sparse[sparse > 0], (0.5, 99.5)) if sparse.any() else (1, 64)
    return 2 ** np.floor(np.log2(near)), 2 ** (np.floor(np.log2(far)) + 1)


def _colours(depth: np.ndarray, near: float, far: float) -> np.ndarray:
    position = np.log(np.clip(depth, near, far) / np.float32(near)) / np.float32(np.log(far / near))
    return _COLOURS.take((255 * position).astype(np.uint8), 0)


def _with_scale(picture: np.ndarray, near: float, far: float) -> np.ndarray:
    width = picture.shape[1]
    bar = np.zeros((_BAR, width, 3), np.uint8)
    bar[2:12] = _colours(np.geomspace(near, far, width), near, far)
    ticks = near * 2.0 ** np.arange(np.log2(far / near) + 1)
    for tick, column in zip(ticks, np.linspace(0, width - 1, len(ticks)).astype(int), strict=True):
        style = cv2.FONT_HERSHEY_SIMPLEX, 0.42
        (length, _), _ = cv2.getTextSize(text := f"{tick:g} m", *style, 1)
        corner = int(np.clip(column - length // 2, 0, max(width - length, 0))), _BAR - 4
        cv2.putText(bar, text, corner, *style, (255, 255, 255), 1, cv2.LINE_AA)
        bar[2:15, column] = 255
    return np.concatenate([picture, bar])


def overlay(rgb: np.ndarray, sparse: np.ndarray) -> np.ndarray:
    """The image with its points on it. Well calibrated, their colours change at its edges."""
    size, limits = 2 + rgb.shape[1] // 1500, _limits(sparse)
    grown = cv2.erode(np.where(sparse > 0, sparse, np.inf), np.ones((size, size)))
    picture, drawn = rgb.copy(), grown <= sparse.max()
    picture[drawn] = _colours(grown[drawn], *limits)
    return _with_scale(picture, *limits)


def preview(
    rgb: np.ndarray, sparse: np.ndarray, depth: np.ndarray, confidence: np.ndarray
) -> np.ndarray:
    """The image above its depth, which darkens where confidence is low."""
    limits = _limits(sparse)
    light = (0.15 + 0.85 * np.sqrt(confidence)) * (depth > 0)
    colours = (_colours(depth, *limits) * np.float32(light[..., None])).astype(np.uint8)
    return _with_scale(np.concatenate([rgb, colours]), *limits)
