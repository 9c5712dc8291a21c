"""Curves and pictures, as the bytes of image files."""

import io
from collections.abc import Mapping
from typing import Any

import cv2
import matplotlib
import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from dcjax.data.source import Frame
from dcjax.evaluation.sparsification import REMOVED, Curves

# By title and label, x and y. Each y is a number, or a list of one for each seed.
Panels = Mapping[str, Mapping[str, tuple[Any, Any]]]


def _render(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=110)
    return buffer.getvalue()


@matplotlib.rc_context({"text.parse_math": False})  # Labels may be the names of users' folders.
def curves(panels: Panels, x_label: str = "step") -> bytes:
    """An SVG with one panel per title, and in it one line per label."""
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(4 * columns, 2.7 * rows), layout="constrained")
    labels = list(dict.fromkeys(label for lines in panels.values() for label in lines))
    for number, (title, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number, title=title, xlabel=x_label)
        for label, (x, y) in lines.items():
            low, mean, high = ([f(values) for values in y] for f in (np.min, np.mean, np.max))
            style, colour = divmod(labels.index(label), 10)
            marker, dashes = "o" if len(x) < 20 else None, ("-", "--", ":")[style % 3]
            axes.plot(x, mean, color=f"C{colour}", linestyle=dashes, marker=marker, ms=3)
            axes.fill_between(x, low, high, color=f"C{colour}", alpha=0.2)
        axes.grid(alpha=0.3)
        axes.legend(axes.lines, lines, fontsize="small" if len(lines) < 7 else "xx-small")
    return _render(figure, "svg")


def sparsification_plot(sparsification: Curves) -> bytes:
    """An SVG of the error that remains as the least confident pixels are removed."""
    panels = {
        f"{name.upper()}, m": {
            "by confidence": (REMOVED, ranked),
            "by true error (oracle)": (REMOVED, oracle),
            "at random": (REMOVED, np.full_like(ranked, ranked[0])),
        }
        for name, (ranked, oracle) in sparsification.items()
    }
    return curves(panels, "share of pixels removed")


def _visible(points: np.ndarray, shown: np.ndarray) -> np.ma.MaskedArray:
    """Doubles the size of scattered points, which would otherwise vanish when scaled down."""
    grown, mask = (
        cv2.dilate(x.astype(np.float32), np.ones((2, 2))) for x in (points * shown, shown)
    )
    return np.ma.masked_where(mask == 0, grown)


def pictures(frame: Frame, depth: np.ndarray, confidence: np.ndarray) -> bytes:
    """A JPEG of a frame's image, input, depth, confidence and, if it has labels, error."""
    known = depth[depth > 0] if depth.any() else np.array([1, 100])
    metres = LogNorm(known.min(), max(known.max(), 1.01 * known.min()))
    panels = [
        ("Image", frame.rgb, None, None),
        ("Sparse input, m", _visible(frame.sparse, frame.sparse > 0), "turbo_r", metres),
        ("Depth, m", np.ma.masked_equal(depth, 0), "turbo_r", metres),
        ("Confidence", confidence, "viridis", Normalize(0, 1)),
    ]
    if frame.depth is not None:
        error = _visible(np.abs(depth - frame.depth), frame.depth > 0)
        panels.append(("Error at labels, m", error, "plasma", Normalize(0, np.median(known) / 8)))

    height, width = depth.shape
    columns = 1 if width > 2.5 * height else 2
    rows = -(-len(panels) // columns)
    panel_height = min(10.5 / columns * height / width, 8) + 0.4
    figure = Figure(figsize=(12, rows * panel_height), layout="compressed")
    for number, (title, image, colours, norm) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number, title=title, xticks=[], yticks=[])
        palette = colours and matplotlib.colormaps[colours].with_extremes(bad="black")
        drawn = axes.imshow(image, cmap=palette, norm=norm, interpolation="nearest")
        if norm is metres:
            bar = figure.colorbar(
                drawn, pad=0.01, aspect=12, format="%g", ticks=LogLocator(subs=(1, 2, 5))
            )
            bar.ax.yaxis.set_minor_formatter(NullFormatter())
        elif norm:
            figure.colorbar(drawn, pad=0.01, aspect=12)
    return _render(figure, "jpeg")
