"""From points in space to a sparse depth map."""

import numpy as np


def project(
    points: np.ndarray, intrinsics: np.ndarray, lidar_to_camera: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """Projects points into a pinhole camera; the nearest point wins a pixel.

    Args:
        points: (N, 3) metres. Points that are not finite or not in view are dropped.
        intrinsics: (3, 3), with pixel centres at whole numbers.
        lidar_to_camera: (4, 4) or (3, 4), to x right, y down, z forward.
        size: Height and width.

    Returns:
        (H, W) float32 metres along the optical axis, 0 where no point lands.
    """
    height, width = size
    matrix = intrinsics @ lidar_to_camera[:3]
    with np.errstate(all="ignore"):  # NaN and infinity fail the comparisons below.
        u, v, z = np.einsum("ij,nj->in", matrix[:, :3], points) + matrix[:, 3:]
        column, row = np.rint(u / z), np.rint(v / z)
    seen = (z > 0) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
    depth = np.full(height * width, np.inf, np.float32)
    np.minimum.at(depth, (row[seen] * width + column[seen]).astype(int), z[seen].astype(np.float32))
    depth[np.isinf(depth)] = 0
    return depth.reshape(size)
