"""Finds the pixels of a dense depth map that hang in the air between two surfaces."""

import numpy as np

_GRAZING = np.tan(np.radians(6))  # Surfaces at a wider angle to the line of sight always stay.
_APART = 0.02  # A pixel is off a surface if their depths differ by this share.
_RADII = 1, 2, 3, 5, 8, 12, 18, 27  # Half the width of an edge in pixels; it can span scan lines.


def _flying_along_rows(inverse: np.ndarray, focal: float) -> np.ndarray:
    inverse, width = np.ascontiguousarray(inverse), inverse.shape[1]
    steps = np.diff(np.pad(inverse, ((0, 0), (1, 1)), "edge"), axis=1)
    before, after = steps[:, :-1], steps[:, 1:]
    # The smaller step, so that the last pixel of a surface beside a sharp edge is not steep.
    slope = np.minimum(np.abs(before), np.abs(after)) * (before * after > 0)
    steep = np.flatnonzero(slope * np.float32(focal * _GRAZING) > inverse)
    row, column = np.divmod(steep, width)
    own, sign, slope = inverse.take(steep), np.sign(steps.take(steep + row)), slope.take(steep)
    apart, room = _APART * own, np.minimum(column, width - 1 - column)
    flying = np.zeros(inverse.shape, bool)
    for radius in _RADII:
        a, b, c, d = (sign * inverse.take(steep + k * radius, mode="clip") for k in (-2, -1, 1, 2))
        left, right = sign * own - b, c - sign * own
        rise = left + right
        on_ramp = (
            (np.minimum(left, right) > apart)
            & (np.maximum(b - a, d - c) < 0.25 * rise)  # The ramp ends on both sides.
            & (2 * radius * slope > 0.2 * rise)  # The pixel is on the ramp, not on a ledge in it.
            & (room >= 2 * radius)
        )
        flying.put(steep[on_ramp], True)
    return flying


def flying_pixels(depth: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """(H, W), true where depth lies on a steep ramp that joins a nearer surface to a further one.

    On a plane, inverse depth is linear in the pixel's position. So a road at a grazing angle keeps
    its slope, whereas the ramp at a blurred edge levels off at both ends. A thin pole is nearer
    than both its sides, and so lies on no ramp.
    """
    inverse = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
    across = _flying_along_rows(inverse, intrinsics[0, 0])
    return across | _flying_along_rows(inverse.T, intrinsics[1, 1]).T
