"""Is a plugin calibrated on the target? Compares its confidence with DCPlugin's Eq. 16 on labels.

python experiments/confidence_check.py KITTI MODEL...
"""

import argparse

import numpy as np

import dcjax
from dcjax.datasets.registry import open_data
from dcjax.evaluation.tables import print_rows

_EDGES = 0.2, 0.4, 0.6, 0.8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="KITTI, or a plain folder of its frames with labels")
    parser.add_argument("models", nargs="+", help="their pixels are pooled")
    options = parser.parse_args()
    source = open_data(options.data, labels=True, encoding="kitti", split="val_selection")
    pixels = []
    for model in (dcjax.load(name).as_published() for name in options.models):
        for frame in map(source.__getitem__, range(len(source))):
            (depth, confidence), truth = model.complete(frame.rgb, frame.sparse), frame.label_map()
            pixels.append(np.stack([confidence, np.abs(depth - truth)])[:, truth > 0])
    confidence, error = np.concatenate(pixels, 1)
    rows = [["Confidence", "exp(-|error|)", "Share of pixels", "Share of the absolute error"]]
    bins = np.digitize(confidence, _EDGES)
    for chosen in (bins == number for number in np.unique(bins)):
        means = confidence[chosen].mean(), np.exp(-error[chosen]).mean()
        rows.append(
            [f"{x:.2f}" for x in (*means, chosen.mean(), error[chosen].sum() / error.sum())]
        )
    print_rows(rows)


if __name__ == "__main__":
    main()
