"""Scores one model across sensors: KITTI whole, thinned and without images, and NYUv2.

python experiments/score_model.py --kitti KITTI --no-rgb FOLDER --nyu TRAIN TEST [--model RUN]
"""

import argparse
import functools

import cv2
import numpy as np

import dcjax
from dcjax.config import base_config
from dcjax.data.sensors import kitti_bands
from dcjax.data.source import Frame
from dcjax.evaluation.evaluate import Predictor, evaluate
from dcjax.evaluation.tables import print_rows
from dcjax.models.baselines import BASELINES
from dcjax.workflows.sources import open_files, with_fixed_points

_KITTI = np.array([[721.5, 0, 596.6], [0, 721.5, 149.9], [0, 0, 1]])  # Of its selected frames.


def frames(root: str, *, nyu: bool = False, images: bool = True) -> list[Frame]:
    settings = base_config().data.eval
    settings.update(root=root, encoding="mm" if nyu else "kitti", images=images)
    settings.sparsifier.pattern = "nyu" * nyu
    source = with_fixed_points(open_files(settings, labels=True), settings, True)
    return [source[index] for index in range(len(source))]


def thinned(frame: Frame, every: int) -> Frame:
    """Keeps the points in one of `every` bands of elevation, each about a scan line high."""
    sparse = frame.sparse.copy()
    sparse[sparse > 0] *= kitti_bands(frame.sparse, _KITTI) % every == 0
    return frame._replace(sparse=sparse)


def ranked_by(kind: str, predict: Predictor, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """The model's depth, with a confidence that needs no training."""
    depth, window = predict(frame)[0], np.ones((7, 7))
    spread = cv2.dilate(depth, window) - cv2.erode(depth, window)
    return depth, -(depth if kind == "depth" else spread)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--kitti", required=True, help="with selected validation frames")
    parser.add_argument("--no-rgb", required=True, help="a folder of KITTI's sparse/ and depth/")
    parser.add_argument("--nyu", nargs="+", required=True, help="folders of dense frames")
    options = parser.parse_args()
    model, kitti = dcjax.load(options.model), frames(options.kitti)
    sets = {
        "KITTI": kitti,
        "KITTI, grey images": frames(options.kitti, images=False),
        "KITTI without images": frames(options.no_rgb, images=False),
        **{f"KITTI, {64 // n} lines": [thinned(frame, n) for frame in kitti] for n in (2, 4, 8)},
        "NYUv2": [frame for root in options.nyu for frame in frames(root, nyu=True)],
    }
    rows = [["", "Frames", "RMSE mm", "MAE mm", "RMSE ratio", "MAE ratio", "AUSE / RMSE"]]
    for title, source in sets.items():
        ours = evaluate(model.predict, source).scores
        theirs = evaluate(
            BASELINES["linear" if "NYU" in title else "ip_basic"].predict, source
        ).scores
        rows.append([title, str(len(source)), *(f"{1000 * ours[k]:.1f}" for k in ("rmse", "mae"))])
        rows[-1] += [f"{ours[key] / theirs[key]:.3f}" for key in ("rmse", "mae")]
        rows[-1].append(f"{ours.get('ause_rmse', np.nan) / ours['rmse']:.3f}")
    print_rows(rows)
    for kind in ("depth", "local spread"):
        scores = evaluate(functools.partial(ranked_by, kind, model.predict), kitti).scores
        print(
            f"KITTI's AUSE / RMSE when ranked by {kind}: {scores['ause_rmse'] / scores['rmse']:.3f}"
        )


if __name__ == "__main__":
    main()
