"""Input as any kind of depth sensor might give it, drawn at random for each training example."""

import cv2
import numpy as np

from dcjax.data.source import Frame
from dcjax.errors import InputError
from dcjax.simulator.parts import Rng, log_uniform

SKY_DEPTH = 1e5  # Metres. As a label it says that no depth is right, which confidence can learn.
_BAND = 0.4  # Degrees of elevation between the lines of a 64-line LiDAR.
_BEAM_ORIGIN = 0.25, -0.27  # Metres above and ahead of the camera, as on KITTI's car.


def _at(depth: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Keeps the pixels of (H, W) at these positions, of which some may lie outside it."""
    rows, columns = np.rint(rows).astype(int), np.rint(columns).astype(int)
    inside = (rows >= 0) & (rows < depth.shape[0]) & (columns >= 0) & (columns < depth.shape[1])
    sparse, index = np.zeros_like(depth), (rows[inside], columns[inside])
    sparse[index] = depth[index]
    return sparse


def _features(depth: np.ndarray, rng: Rng) -> np.ndarray:
    """Points anywhere, as from visual odometry or in NYUv2's protocol."""
    count = int(log_uniform(rng, 25, 900) if rng.random() < 0.85 else log_uniform(rng, 900, 8000))
    return _at(depth, *(rng.uniform(0, size, count) for size in depth.shape))


def _zones(depth: np.ndarray, rng: Rng) -> np.ndarray:
    """A time-of-flight sensor: the median of each zone of a grid, at the zone's centre."""
    count = int(rng.choice([4, 6, 8, 8, 8, 8, 12, 16]))
    height, width = (size // count for size in depth.shape)
    zones = depth[: count * height, : count * width].reshape(count, height, count, width)
    values = np.sort(zones[:, ::3, :, ::3].swapaxes(1, 2).reshape(count, count, -1))
    valid = np.count_nonzero(values, 2, keepdims=True)
    medians = np.take_along_axis(values, values.shape[2] - 1 - valid // 2, 2)
    sparse = np.zeros_like(depth)
    centres = sparse[height // 2 :: height, width // 2 :: width][:count, :count]
    centres[:] = (medians * (valid > 0.3 * values.shape[2]))[..., 0]
    return sparse


def _lines(depth: np.ndarray, rng: Rng) -> np.ndarray:
    """Scan lines at any tilt and curvature or, when they are as coarse as far apart, a grid."""
    reach, gap = np.hypot(*depth.shape) / 2, log_uniform(rng, 4, 60)
    step = gap if rng.random() < 0.25 else rng.uniform(1.5, 5)
    along, across = np.meshgrid(
        *(np.arange(-reach, reach, s) + s * rng.random() for s in (step, gap))
    )
    across *= 1 + rng.uniform(0, 0.2) * (along / reach) ** 2
    turned = (along + 1j * across) * np.exp(1j * rng.normal(0, rng.choice([0.03, 0.03, 1])))
    return _at(depth, turned.imag + len(depth) / 2, turned.real + depth.shape[1] / 2)


def _rosette(depth: np.ndarray, rng: Rng) -> np.ndarray:
    """A solid-state LiDAR, whose two prisms draw petals that are densest in the middle."""
    time = np.arange(int(log_uniform(rng, 600, 8000))) * rng.uniform(0.01, 0.04) + 99 * rng.random()
    path = np.exp(1j * time) + np.exp(-1j * rng.normal(0.64, 0.004) * time)
    path *= depth.shape[1] * rng.uniform(0.15, 0.4)
    return _at(depth, path.imag + len(depth) / 2, path.real + depth.shape[1] / 2)


def _blobs(size: tuple[int, ...], count: int, rng: Rng) -> np.ndarray:
    mask = np.zeros(size, np.uint8)
    for _ in range(count):
        radii = size[0] * rng.uniform(0.02, 0.17) * rng.uniform(0.6, 1.2, 2)
        centre = rng.integers(size[::-1]).tolist()
        cv2.ellipse(mask, centre, radii.astype(int).tolist(), rng.uniform(0, 180), 0, 360, 1, -1)
    return mask > 0


def _holes(depth: np.ndarray, rng: Rng) -> np.ndarray:
    """A depth camera: dense, but for patches, and for a band along or beside each depth edge."""
    window = np.ones((2 * rng.integers(1, 6) + 1,) * 2, np.uint8)
    nearest = cv2.erode(np.where(depth > 0, depth, np.float32(SKY_DEPTH)), window)
    furthest = cv2.dilate(depth, window) if rng.random() < 0.75 else depth
    lost = furthest > rng.uniform(1.05, 1.15) * nearest
    return depth * ~(lost | _blobs(depth.shape, int(rng.integers(2, 11)), rng))


def _from_dense(depth: np.ndarray, rng: Rng) -> np.ndarray:
    if rng.random() < 0.25:  # Black, shiny and far surfaces return nothing.
        depth = depth * ~_blobs(depth.shape, int(rng.integers(1, 8)), rng)
    if rng.random() < 0.08:  # The sensor's field of view is narrower than the camera's.
        top, left, bottom, right = (rng.uniform(0, 0.35, 4) * (depth.shape * 2)).astype(int)
        depth = np.pad(
            depth[top : -bottom - 1, left : -right - 1], ((top, bottom + 1), (left, right + 1))
        )
    patterns = _features, _zones, _holes, _lines, _rosette
    sparse = patterns[rng.choice(5, p=(0.44, 0.19, 0.21, 0.12, 0.04))](depth, rng)
    if rng.random() < 0.35:
        points = np.flatnonzero(sparse > 0)
        noise = log_uniform(rng, 0.001, 0.01) * rng.standard_normal(len(points), np.float32)
        sparse.reshape(-1)[points] *= 1 + noise
    return sparse


def kitti_bands(sparse: np.ndarray, intrinsics: np.ndarray, offset: float = 0.0) -> np.ndarray:
    """Numbers the points of (H, W), in reading order, by the line of 64 that each is closest to."""
    rows, columns = np.divmod(np.flatnonzero(sparse > 0), sparse.shape[1])
    depths, ((focal, _, middle), (_, _, horizon), _) = sparse[rows, columns], intrinsics
    right, up = (columns - middle) * depths / focal, (horizon - rows) * depths / focal
    slope = (up - _BEAM_ORIGIN[0]) / np.hypot(right, depths - _BEAM_ORIGIN[1])
    return np.floor(np.degrees(np.arctan(slope)) / _BAND + offset)


def _from_scan(frame: Frame, rng: Rng) -> np.ndarray:
    """The frame's own scan, with stray returns and often with only some of its lines."""
    if frame.intrinsics is None:
        raise InputError(
            f'frame {frame.name} has no intrinsics, which the pattern "assorted" needs'
        )
    rows, columns = np.divmod(np.flatnonzero(frame.sparse > 0), frame.sparse.shape[1])
    sparse, depths = frame.sparse.copy(), frame.sparse[rows, columns]
    # A few pulses in a row may end early, on a twig or in exhaust, which no label knows of.
    for index in rng.integers(len(rows), size=rng.poisson(len(rows) / 1500)):
        near = sparse[rows[index] : rows[index] + 2, columns[index] :][:, : rng.integers(1, 14)]
        np.minimum(near, depths[index] * rng.uniform(0.15, 0.8), out=near)

    band = kitti_bands(frame.sparse, frame.intrinsics, 8 * rng.random())
    every = rng.choice([1, 1, 1, 1, 2, 4, 8]) if len(rows) > 0.03 * sparse.size else 1
    sparse[rows, columns] *= band % every == 0
    return sparse


def _as_measured(depth: np.ndarray, rng: Rng) -> np.ndarray:
    """Varies a dense label (H, W) as real scenes and sensors do, beyond what rendering gives."""
    if depth.max() < SKY_DEPTH and rng.random() < 0.25:
        # A depth camera's edges are soft, and lie a little beside those of its image.
        moved = np.c_[np.eye(2), rng.normal(0, 1.5, 2)]
        depth = cv2.warpAffine(depth, moved, depth.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        depth = cv2.GaussianBlur(depth, (0, 0), rng.uniform(0.5, 1.8))
    if depth.max() < SKY_DEPTH and rng.random() < 0.15:
        # Adding to inverse depth flattens the scene into a relief, and keeps its planes planar.
        return depth / (1 + depth * np.float32(log_uniform(rng, 0.5, 4) / depth[::8, ::8].mean()))
    if rng.random() < 0.15:  # The sensor's range ends within the scene.
        furthest = np.percentile(depth[::8, ::8], rng.uniform(55, 90))
        return np.where(depth > furthest, np.float32(SKY_DEPTH), depth)
    return depth


def any_sensor(frame: Frame, rng: Rng) -> Frame:
    """Gives a frame new input: from its scan if it has one, and otherwise from its dense label.

    The patterns run from 25 points, through zones, scan lines and rosettes, to dense with holes.
    """
    depth = frame.label_map()
    if frame.sparse.any():
        sparse = _from_scan(frame, rng)
    else:
        depth = _as_measured(depth, rng)
        sparse = _from_dense(depth * (depth < SKY_DEPTH), rng)
    # No model can know a depth far beyond all points, and one must not be trusted there.
    depth = np.where(depth > 2 * sparse.max(), np.float32(SKY_DEPTH), depth)
    if np.count_nonzero(sparse > 0) > 0.25 * sparse.size:  # Models keep dense input as it is.
        depth *= sparse == 0
    return frame._replace(sparse=sparse, depth=depth)
