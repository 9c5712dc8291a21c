"""Scores a model, or any other predictor, on the labelled frames of a source."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dcjax.console import progress
from dcjax.data.checks import check_labels
from dcjax.data.source import Frame, Source
from dcjax.evaluation.metrics import (
    Scores,
    average,
    frame_metrics,
    labelled_pairs,
    range_scores,
    range_sums,
)
from dcjax.evaluation.sparsification import Curves, areas, sparsification_curves

_log = logging.getLogger(__name__)
# Gives a frame's depth (H, W) in metres, and its confidence if there is one.
Predictor = Callable[[Frame], tuple[np.ndarray, np.ndarray | None]]


class Evaluation(NamedTuple):
    """Means over frames. The sparsification curves are empty for a predictor without confidence."""

    scores: Scores
    curves: Curves


def evaluate(predict: Predictor, source: Source, *, by_range: bool = False) -> Evaluation:
    """Scores whole frames, one at a time; `by_range` adds the errors in each depth range."""
    scores: list[Scores | None] = []
    ranked: list[Curves] = []
    sums = range_sums(*np.ones((2, 0)))
    with progress("Scoring", len(source)) as advance:
        for frame in map(source.__getitem__, range(len(source))):
            advance()
            if frame.depth is None or not frame.depth.any():
                scores.append(None)
                continue
            check_labels(frame)
            if not frame.sparse.any():
                _log.warning(
                    "frame %s has labels but no point; it is scored all the same", frame.name
                )
            depth, confidence = predict(frame)
            ours, theirs = labelled_pairs(depth, frame.depth)
            scores.append(frame_metrics(ours, theirs))
            if by_range:
                sums += range_sums(ours, theirs)
            if confidence is not None:
                ranked.append(
                    sparsification_curves(np.abs(ours - theirs), confidence[frame.depth > 0])
                )
    curves = {name: np.mean([c[name] for c in ranked], 0) for name in (ranked[0] if ranked else ())}
    return Evaluation(average(scores) | areas(curves) | range_scores(sums), curves)
