"""Training batches, as a pure function of the seed and the step."""

import dataclasses
import functools
import zlib
from collections.abc import Callable, Collection, Mapping

import cv2
import grain
import numpy as np

from dcjax.data.source import Batch, Frame, Source
from dcjax.errors import InputError
from dcjax.geometry.projection import move_points

_EXAMPLES = 2**40  # More than any run sees. Truly endless, batches of one overflow their length.


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """How a training example is cut from a frame.

    Attributes:
        crop: Height and width.
        rows: Crops come from this many rows at the bottom, where a LiDAR has points; 0 for all.
        flip: Whether to mirror half of the examples.
        sparsifier: Draws the source's input afresh for every example.
        rotation: Turns each example by up to this many degrees, either way.
    """

    crop: tuple[int, int]
    rows: int = 0
    flip: bool = True
    sparsifier: Callable[[Frame, np.random.Generator], Frame] | None = None
    rotation: float = 0.0


def _offset(rng: np.random.Generator, extent: int, crop: int) -> int:
    # Overshooting and clamping shows the network borders, where the horizon often lies, nearly as
    # often as the middle.
    overshoot = min(crop, extent - crop) // 2
    return int(np.clip(rng.integers(-overshoot, extent - crop + overshoot + 1), 0, extent - crop))


def make_example(
    frame: Frame, rng: np.random.Generator, augmentation: Augmentation, labelled: bool
) -> dict[str, np.ndarray]:
    """One crop and flip for all of a frame's arrays. Without `labelled` there is no label field."""
    (height, width), (crop_height, crop_width) = frame.sparse.shape, augmentation.crop
    if height < crop_height or width < crop_width:
        raise InputError(
            f"frame {frame.name} is {height}x{width}, smaller than the crop of "
            f"{crop_height}x{crop_width}; lower config.data.crop"
        )
    rows = int(np.clip(augmentation.rows or height, crop_height, height))
    top, left = height - rows + _offset(rng, rows, crop_height), _offset(rng, width, crop_width)
    direction = -1 if augmentation.flip and rng.random() < 0.5 else 1

    arrays = {"rgb": frame.rgb, "sparse": frame.sparse}
    if labelled:
        arrays["depth"] = frame.label_map()
    if augmentation.rotation:
        angle = rng.uniform(-augmentation.rotation, augmentation.rotation)
        turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
        rgb = cv2.warpAffine(arrays.pop("rgb"), turn, (width, height))
        arrays = {name: move_points(x, turn, x.shape) for name, x in arrays.items()} | {"rgb": rgb}
    window = slice(top, top + crop_height), slice(left, left + crop_width)
    return {name: array[window][:, ::direction].copy() for name, array in arrays.items()}


def batches(
    sources: Mapping[str, Source],
    augmentation: Augmentation,
    batch_size: int,
    seed: int,
    labelled: Collection[str] = ("source",),
) -> grain.MapDataset[Batch]:
    """An endless data set whose element i is the batch of step i.

    Each domain is shuffled anew in each of its own epochs, whichever others there are.
    """

    def stream(domain: str) -> grain.MapDataset:
        frames = grain.MapDataset.source(sources[domain]).seed(zlib.crc32(domain.encode(), seed))
        frames = frames.shuffle().repeat()[:_EXAMPLES]
        if domain == "source" and augmentation.sparsifier:
            frames = frames.random_map(augmentation.sparsifier)
        crop = functools.partial(
            make_example, augmentation=augmentation, labelled=domain in labelled
        )
        return frames.random_map(crop).batch(batch_size)

    zipped = grain.experimental.ZipMapDataset([stream(domain) for domain in sources])
    return zipped.map(lambda parts: dict(zip(sources, parts, strict=True)))


def read_ahead(
    dataset: grain.MapDataset[Batch], start: int, stop: int, threads: int
) -> grain.DatasetIterator[Batch]:
    """Iterates over steps `start` to `stop`, preparing a few batches in background threads."""
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    return iter(dataset[start:stop].to_iter_dataset(options))
