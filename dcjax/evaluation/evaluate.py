"""Scores a way of completing frames on a source, and prints scores side by side."""

from collections.abc import Callable, Mapping

import numpy as np
import rich.box
import rich.table

from dcjax.console import progress
from dcjax.data.source import Frame, Source
from dcjax.evaluation.metrics import Scores, average, frame_metrics

YARDSTICK = "IP-Basic"
# Heading, key and format. A thousand times our units are those of KITTI's leaderboard.
_COLUMNS = (
    ("RMSE mm", "rmse", "{:.1f}"),
    ("MAE mm", "mae", "{:.1f}"),
    ("iRMSE 1/km", "irmse", "{:.3f}"),
    ("iMAE 1/km", "imae", "{:.3f}"),
)


def evaluate(predict: Callable[[Frame], np.ndarray], source: Source) -> Scores:
    """The mean scores of `predict`, which maps a frame to (H, W) metres, on whole frames."""
    scores = []
    with progress("Scoring", len(source)) as advance:
        for index in range(len(source)):
            frame = source[index]
            scores.append(
                None if frame.depth is None else frame_metrics(predict(frame), frame.depth)
            )
            advance()
    return average(scores)


def result_rows(results: Mapping[str, Scores]) -> list[list[str]]:
    """A table with its heading row. The yardstick must be among the results."""
    rows = [["", *(column[0] for column in _COLUMNS), "RMSE ratio", "MAE ratio"]]
    for title, scores in results.items():
        errors = [form.format(1000 * scores[key]) for _, key, form in _COLUMNS]
        bases = [(scores[key], results[YARDSTICK][key]) for key in ("rmse", "mae")]
        rows.append([title, *errors, *(f"{a / b:.3f}" if b else "-" for a, b in bases)])
    return rows


def result_caption(results: Mapping[str, Scores]) -> str:
    frames, unlabelled = (int(results[YARDSTICK][key]) for key in ("frames", "unlabelled"))
    left_out = f"; {unlabelled} without labels left out" if unlabelled else ""
    return f"Mean over {frames} frames{left_out}. Ratios are to {YARDSTICK}."


def result_table(results: Mapping[str, Scores]) -> rich.table.Table:
    heading, *rows = result_rows(results)
    table = rich.table.Table(caption=result_caption(results), box=rich.box.SIMPLE_HEAD)
    for title in heading:
        table.add_column(title, justify="right" if title else "left", no_wrap=not title)
    for row in rows:
        table.add_row(*row)
    return table
