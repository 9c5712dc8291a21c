"""Finds the pixels of a dense depth map that hang in the air between two surfaces."""

import numpy as np

_GRAZING = np.tan(np.radians(6))  # Surfaces at a wider angle to the line of sight always stay.
_APART = 0.02  # A pixel is off a surface if their depths differ by this share.
_RADII = 1, 2, 3, 5, 8, 12, 18, 27  # Half the width of an edge in pixels; it can span scan lines.


def _flying_along_rows(inverse: np.ndarray, focal: float) -> np.ndarray:
    steps = np.diff(np.pad(inverse, ((0, 0), (1, 1)), "edge"), axis=1)
    before, after = steps[:, :-1], steps[:, 1:]
    # The smaller step, so that the last pixel of a surface beside a sharp edge is not steep.
    slope = np.minimum(np.abs(before), np.abs(after)) * (before * after > 0)
    row, column = np.nonzero(slope * focal * _GRAZING > inverse)
    own, sign, slope = inverse[row, column], np.sign(after[row, column]), slope[row, column]
    flying = np.zeros(inverse.shape, bool)
    for radius in _RADII:
        columns = column + radius * np.array([[-2], [-1], [0], [1], [2]])
        samples = inverse[row, columns.clip(0, inverse.shape[1] - 1)]
        first, left, right, last = sign * np.diff(samples, axis=0)
        rise = left + right
        flying[row, column] |= (
            (np.minimum(left, right) > _APART * own)
            & (np.maximum(first, last) < 0.25 * rise)  # The ramp ends on both sides.
            & (2 * radius * slope > 0.2 * rise)  # The pixel is on the ramp, not on a ledge in it.
            & (columns[0] >= 0)
            & (columns[-1] < inverse.shape[1])
        )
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
