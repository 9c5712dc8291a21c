"""Draws the README's picture from simulated frames that neither model has seen.

python experiments/readme_picture.py
"""

from pathlib import Path

import cv2
import numpy as np

import dcjax
from dcjax.data.sparsifiers import Sparsifier, random_points
from dcjax.datasets.simulated import SimulatedSource
from dcjax.io.images import encode_jpeg
from dcjax.io.previews import overlay, preview
from dcjax.simulator.camera import LOOKS, Camera
from dcjax.simulator.lidar import LIDARS
from dcjax.simulator.rig import Rig

HEIGHT, WIDTH = SIZE = 240, 384
MODELS = {"linear": "Linear interpolation", "bundled": "bundled", "large": "large"}


def frame(scene: str, look: str, focal: float, horizon: float, index: int) -> dcjax.Frame:
    camera, mounts = Camera(SIZE, focal, horizon), ((0.0, 0.15, -0.1),)
    rig = Rig(camera, LOOKS[look], LIDARS["vlp16"], mounts, 0, 0)
    return SimulatedSource(rig, index + 1, name="picture", scene=scene)[index]


def titled(picture: np.ndarray, title: str) -> np.ndarray:
    bar = np.full((24, WIDTH, 3), 255, np.uint8)
    cv2.putText(bar, title, (2, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA)
    return np.pad(np.vstack([bar, picture]), [(0, 0), (2, 2), (0, 0)], constant_values=255)


def row(title: str, rgb: np.ndarray, sparse: np.ndarray) -> np.ndarray:
    tiles = [titled(overlay(rgb, sparse)[:HEIGHT], title)]
    for name, heading in MODELS.items():
        depth, confidence = dcjax.load(name).complete(rgb, sparse)
        tiles.append(titled(preview(rgb, sparse, depth, confidence)[HEIGHT : 2 * HEIGHT], heading))
    return np.hstack(tiles)


if __name__ == "__main__":
    street, room = frame("street", "day", 450, 120, 2), frame("room", "indoors", 320, 120, 1)
    room = Sparsifier(random_points(150))(room, np.random.default_rng(0))
    picture = np.vstack([row("16 scan lines", *street[1:3]), row("150 points", *room[1:3])])
    (Path(__file__).parents[1] / "docs" / "models.jpg").write_bytes(encode_jpeg(picture))
