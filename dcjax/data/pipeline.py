"""Training batches, as a pure function of the seed and the step."""

import dataclasses
import functools
import zlib
from collections.abc import Callable, Collection, Mapping

import cv2
import grain
import numpy as np

from dcjax.data.images import adjust_colours
from dcjax.data.source import Batch, Frame, Source
from dcjax.errors import InputError
from dcjax.geometry.projection import move_points

Rng = np.random.Generator
_EXAMPLES = 2**40  # More than any run sees. Truly endless, batches of one overflow their length.
_FEW_FRAMES = 32  # Grain's shuffle slows as sets shrink: 7 ms for each draw from three frames.


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """How a training example is cut from a frame.

    Attributes:
        crop: Height and width.
        rows: Crops come from this many rows at the bottom, where a LiDAR has points; 0 for all.
        flip: Whether to mirror half of the examples.
        sparsifier: Draws the source's input afresh for every example.
        rotation: Turns each example by up to this many degrees, either way.
        zoom: Enlarges each example by 1 to this factor, and divides its depth by the same.
        jitter: Scales brightness, contrast and saturation by up to this share, either way.
        centred: Whether crops are the middle of those rows, rather than anywhere in them.
    """

    crop: tuple[int, int]
    rows: int = 0
    flip: bool = True
    sparsifier: Callable[[Frame, Rng], Frame] | None = None
    rotation: float = 0.0
    zoom: float = 1.0
    jitter: float = 0.0
    centred: bool = False


def _offset(rng: Rng, extent: int, crop: int) -> int:
    # Overshooting and clamping shows the network borders, where the horizon often lies, nearly as
    # often as the middle.
    overshoot = min(crop, extent - crop) // 2
    return int(np.clip(rng.integers(-overshoot, extent - crop + overshoot + 1), 0, extent - crop))


def _warp(
    arrays: dict[str, np.ndarray], corner: tuple[int, int], rng: Rng, augmentation: Augmentation
) -> dict[str, np.ndarray]:
    """The crop at `corner` (column, row), turned and enlarged about its middle."""
    size = augmentation.crop[::-1]
    angle = rng.uniform(-augmentation.rotation, augmentation.rotation)
    scale = rng.uniform(1, augmentation.zoom)
    middle = np.add(corner, np.subtract(size, 1) / 2).tolist()
    transform = cv2.getRotationMatrix2D(middle, angle, scale)
    transform[:, 2] -= corner
    warped = {
        "rgb": cv2.warpAffine(arrays["rgb"], transform, size),
        "sparse": move_points(arrays["sparse"], transform, augmentation.crop) / scale,
    }
    if "depth" in arrays:  # Moving each point, as for the input, would riddle a dense label.
        label = cv2.warpAffine(arrays["depth"], transform, size, flags=cv2.INTER_NEAREST)
        warped["depth"] = label / scale
    return warped


def make_example(
    frame: Frame, rng: Rng, augmentation: Augmentation, labelled: bool
) -> dict[str, np.ndarray]:
    """One crop and flip for all of a frame's arrays. Without `labelled` there is no label field."""
    (height, width), (crop_height, crop_width) = frame.sparse.shape, augmentation.crop
    if height < crop_height or width < crop_width:
        raise InputError(
            f"frame {frame.name} is {height}x{width}, smaller than the crop of "
            f"{crop_height}x{crop_width}; lower config.data.crop"
        )
    rows = int(np.clip(augmentation.rows or height, crop_height, height))
    if augmentation.centred:
        top, left = height - (rows + crop_height) // 2, (width - crop_width) // 2
    else:
        top, left = height - rows + _offset(rng, rows, crop_height), _offset(rng, width, crop_width)
    direction = -1 if augmentation.flip and rng.random() < 0.5 else 1

    arrays = {"rgb": frame.rgb, "sparse": frame.sparse}
    if labelled:
        arrays["depth"] = frame.label_map()
    if augmentation.rotation or augmentation.zoom > 1:
        arrays = _warp(arrays, (left, top), rng, augmentation)
    else:
        window = slice(top, top + crop_height), slice(left, left + crop_width)
        arrays = {name: array[window] for name, array in arrays.items()}
    if augmentation.jitter:
        factors = 1 + augmentation.jitter * rng.uniform(-1, 1, 3).astype(np.float32)
        rgb = adjust_colours(arrays["rgb"] / np.float32(255), *factors)
        arrays["rgb"] = np.rint(255 * rgb).astype(np.uint8)
    return {name: array[:, ::direction].copy() for name, array in arrays.items()}


def _epochs(source: Source, seed: int) -> grain.MapDataset[Frame]:
    """Every frame once in each epoch, in a new order, without end."""
    if len(source) >= _FEW_FRAMES:
        return grain.MapDataset.source(source).seed(seed).shuffle().repeat()[:_EXAMPLES]

    def frame(position: int) -> Frame:
        epoch, place = divmod(position, len(source))
        return source[int(np.random.default_rng([seed, epoch]).permutation(len(source))[place])]

    return grain.MapDataset.range(_EXAMPLES).seed(seed).map(frame)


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
        frames = _epochs(sources[domain], zlib.crc32(domain.encode(), seed))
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
