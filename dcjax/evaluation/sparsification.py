"""How well a confidence ranks errors: sparsification curves, AUSE and AURG (Poggi et al., 2020)."""

import numpy as np

REMOVED = np.linspace(0, 1, 51)  # The share of pixels taken out, at each point of a curve.
# Under "rmse" and "mae": (2, 51) metres, when ranked by the confidence and by the true error.
Curves = dict[str, np.ndarray]


def _remaining(error: np.ndarray, doubt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """RMSE and MAE of what is left as the most doubtful pixels go. Ties stay together."""
    order = np.argsort(doubt)
    error, doubt = error[order], doubt[order]
    kept = np.searchsorted(doubt, np.percentile(doubt, np.arange(100, 0, -2)), "right")
    squared, plain = (np.append(np.cumsum(x)[kept - 1] / kept, 0) for x in (error**2, error))
    return np.sqrt(squared), plain


def sparsification_curves(error: np.ndarray, confidence: np.ndarray) -> Curves:
    """The curves of one image, from the absolute error and confidence of its labelled pixels."""
    ranked, oracle = _remaining(error, -confidence.astype(np.float64)), _remaining(error, error)
    return {"rmse": np.stack([ranked[0], oracle[0]]), "mae": np.stack([ranked[1], oracle[1]])}


def areas(curves: Curves) -> dict[str, float]:
    """AUSE (the area above the oracle; lower is better) and AURG (the gain on a random order).

    Both are in metres and not normalised, as in the DCPlugin paper's Table 5.
    """
    scores: dict[str, float] = {}
    for name, pair in curves.items():
        ranked, oracle = np.trapezoid(pair, REMOVED)
        scores |= {
            f"ause_{name}": float(ranked - oracle),
            f"aurg_{name}": float(pair[0, 0] - ranked),
        }
    return scores
