"""Depth errors by the rules of KITTI's development kit: per image, then averaged."""

from collections.abc import Iterable

import numpy as np

from dcjax.errors import InputError
from dcjax.io.depth import check_range, clean_depth

Scores = dict[str, float]
_EDGES = 2, 5, 10, 20, 40, 80  # Metres.
RANGES = "0-2", "2-5", "5-10", "10-20", "20-40", "40-80", "80+"


def _nearest_valid(depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The closest depth at or before each pixel in its row, and at or after; inf for none."""

    def before(rows: np.ndarray) -> np.ndarray:
        index = np.maximum.accumulate((rows > 0) * np.arange(rows.shape[1]), 1)
        found = np.take_along_axis(rows, index, 1)
        return np.where(found > 0, found, np.inf)

    return before(depth), before(depth[:, ::-1])[:, ::-1]


def fill_gaps(depth: np.ndarray) -> np.ndarray:
    """Fills the 0s of a prediction (H, W) as the devkit does, so that gaps cannot lower the error.

    A gap in a row takes the nearer of its two ends, and the first and last filled rows extend to
    the border. An empty row between filled ones becomes -1 m.
    """
    if (depth > 0).all():
        return depth
    depth = np.minimum(*_nearest_valid(depth))
    filled = np.flatnonzero(np.isfinite(depth[:, 0]))
    if filled.size:
        depth = depth[np.clip(np.arange(len(depth)), filled[0], filled[-1])]
    return np.where(np.isfinite(depth), depth, -1)


def labelled_pairs(prediction: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The predicted and the true depth at each labelled pixel of (H, W), in float64."""
    maps = fill_gaps(clean_depth(prediction)), clean_depth(truth)
    ours, theirs = (depth[maps[1] > 0].astype(np.float64) for depth in maps)
    return ours, theirs


def frame_metrics(ours: np.ndarray, theirs: np.ndarray) -> Scores | None:
    """The errors of one frame's `labelled_pairs`, or None if it has no label."""
    if not theirs.size:
        return None
    error, inverse = np.abs(ours - theirs), np.abs(1 / ours - 1 / theirs)
    scores = {
        "rmse": np.sqrt(np.mean(error**2)),
        "mae": np.mean(error),
        "irmse": np.sqrt(np.mean(inverse**2)),
        "imae": np.mean(inverse),
        "rel": np.mean(error / theirs),
    }
    ratio = np.where(ours > 0, np.maximum(ours / theirs, theirs / ours), np.inf)
    scores |= {f"delta{power}": np.mean(ratio < 1.25**power) for power in (1, 2, 3)}
    return {name: float(value) for name, value in scores.items()}


def range_sums(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The count, the error and its square, summed over the labels in each of `RANGES`; (3, 7)."""
    band, error = np.searchsorted(_EDGES, theirs, "right"), np.abs(ours - theirs)
    return np.array([np.bincount(band, error**power, len(RANGES)) for power in range(3)], float)


def range_scores(sums: np.ndarray) -> Scores:
    """Scores such as "mae 10-20 m", pooled over frames, for the ranges that have labels."""
    return {
        f"{name} {band} m": float(value)
        for band, (count, plain, squared) in zip(RANGES, sums.T, strict=True)
        if count
        for name, value in (
            ("points", count),
            ("mae", plain / count),
            ("rmse", (squared / count) ** 0.5),
        )
    }


def average(frames: Iterable[Scores | None]) -> Scores:
    """The unweighted mean over labelled frames, with how many were scored and left out."""
    frames = list(frames)
    scored = [scores for scores in frames if scores]
    if not scored:
        raise InputError(f"nothing to score: none of the {len(frames)} frames has a label")
    means = {name: float(np.mean([scores[name] for scores in scored])) for name in scored[0]}
    return means | {"frames": len(scored), "unlabelled": len(frames) - len(scored)}


def _as_frames(depth: np.ndarray, name: str) -> np.ndarray:
    """(N, H, W) metres from any shape that can mean only that."""
    depth = np.asarray(depth)
    if depth.dtype.kind != "f":
        raise InputError(f"{name} must be floating-point metres, not {depth.dtype}; see read_depth")
    shape = depth.shape
    # A depth map is never one pixel wide, so a last axis of 1 is a channel.
    if depth.ndim in (3, 4) and shape[-1] == 1:
        depth = depth[..., 0]
    elif depth.ndim == 4 and shape[1] == 1:
        depth = depth[:, 0]
    if depth.ndim not in (2, 3) or (depth.ndim == 3 and shape[-1] in (3, 4) and min(shape[:2]) > 4):
        raise InputError(f"{name} must be (H, W) or (N, H, W) with at most one channel: {shape}")
    return depth[None] if depth.ndim == 2 else depth


def depth_metrics(prediction: np.ndarray, truth: np.ndarray) -> Scores:
    """Scores a prediction against labels, both in floating-point metres, where 0 is missing.

    Each is (H, W) or (N, H, W), or has a channel axis: (H, W, 1), (N, H, W, 1) or (N, 1, H, W).

    Returns:
        "rmse" and "mae" in metres, "irmse" and "imae" in 1/m, "rel" (mean relative error),
        "delta1" to "delta3" (the share of pixels within a ratio of 1.25, 1.25² and 1.25³), and the
        number of "frames" scored and of "unlabelled" ones left out.
    """
    prediction, truth = _as_frames(prediction, "prediction"), _as_frames(truth, "truth")
    if prediction.shape != truth.shape:
        shapes = f"{prediction.shape} and {truth.shape}"
        raise InputError(f"prediction and truth must share a shape; as (N, H, W) they are {shapes}")
    check_range(truth, "truth")
    check_range(prediction, "prediction")
    return average(frame_metrics(*pairs) for pairs in map(labelled_pairs, prediction, truth))
