"""Copies KITTI's frames to a plain folder with fewer scan lines, to stand in for another rig.

python experiments/thin_kitti.py KITTI OUT [--lines 16] [--labels] [--no-images]
"""

import argparse
from pathlib import Path

import numpy as np

import dcjax
from dcjax.data.sensors import kitti_bands
from dcjax.datasets.registry import open_data
from dcjax.io.files import write_atomically
from dcjax.io.images import encode_png

# The principal point is this many pixels above the bottom, also in the benchmark's crops.
_FOCAL, _ABOVE_BOTTOM = 721.5, 202.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="KITTI, or a plain folder of its frames")
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--lines", type=int, choices=(32, 16, 8), default=16)
    parser.add_argument("--labels", action="store_true", help="copy the labels too")
    parser.add_argument("--no-images", dest="images", action="store_false")
    options = parser.parse_args()
    settings = {"labels": options.labels, "images": options.images}
    frames = open_data(options.data, encoding="kitti", split="val_selection", **settings)
    for part in ("rgb", "sparse", *["depth"] * options.labels):
        (options.out / part).mkdir(parents=True)
    for frame in map(frames.__getitem__, range(len(frames))):
        name, sparse = f"{frame.name.replace('/', '_')}.png", frame.sparse.copy()
        middle = sparse.shape[1] / 2 - 12, len(sparse) - _ABOVE_BOTTOM
        intrinsics = np.array([[_FOCAL, 0, middle[0]], [0, _FOCAL, middle[1]], [0, 0, 1]])
        sparse[sparse > 0] *= kitti_bands(sparse, intrinsics) % (64 // options.lines) == 0
        write_atomically(options.out / "rgb" / name, encode_png(frame.rgb))
        dcjax.write_depth(options.out / "sparse" / name, sparse, "kitti")
        if options.labels:
            dcjax.write_depth(options.out / "depth" / name, frame.label_map(), "kitti")


if __name__ == "__main__":
    main()
