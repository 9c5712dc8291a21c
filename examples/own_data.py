"""Training on frames that come from your own code, and from no folder.

python examples/own_data.py
"""

import numpy as np
from ml_collections import ConfigDict

import dcjax


class Slopes:
    """Tilted planes with a point at one pixel in ten. An index always gives the same frame."""

    def __init__(self, count: int, seed: int) -> None:
        self.count, self.seed = count, seed

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dcjax.Frame:
        rng = np.random.default_rng([self.seed, index])
        far, near = rng.uniform((10, 2), (30, 5))
        depth = np.tile(1 / np.linspace(1 / far, 1 / near, 32, dtype=np.float32)[:, None], 64)
        rgb = np.dstack([255 * near / depth] * 3).astype(np.uint8)
        sparse = depth * (rng.random(depth.shape) < 0.1)
        return dcjax.Frame(f"slopes {self.seed}/{index}", rgb, sparse, depth)


def get_config() -> ConfigDict:
    config = dcjax.config.load_config("smoke")
    config.data.source.frames = Slopes(6, seed=0)
    # A list serves as well, and the target needs no labels.
    config.data.target.frames = [Slopes(4, seed=1)[i]._replace(depth=None) for i in range(4)]
    config.data.eval.frames = Slopes(2, seed=2)
    return config


if __name__ == "__main__":
    print(dcjax.train(get_config(), "runs/own_data").results)
