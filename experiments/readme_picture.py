"""Draws the README's picture: the bundled model on a simulated street that it has never seen.

python experiments/readme_picture.py
"""

from pathlib import Path

import dcjax
from dcjax.datasets.simulated import SimulatedSource
from dcjax.io.images import encode_jpeg
from dcjax.io.previews import overlay, preview
from dcjax.simulator.camera import LOOKS, Camera
from dcjax.simulator.lidar import LIDARS
from dcjax.simulator.rig import Rig

rig = Rig(
    Camera((224, 1216), 721.5, 40), LOOKS["day"], LIDARS["hdl64"], ((0.06, 0.25, -0.27),), 0, 0
)
_, rgb, sparse, *_ = SimulatedSource(rig, 10, name="picture")[2]
picture = preview(overlay(rgb, sparse)[: len(rgb)], sparse, *dcjax.load().complete(rgb, sparse))
(Path(__file__).parents[1] / "docs" / "street.jpg").write_bytes(encode_jpeg(picture))
