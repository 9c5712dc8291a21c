"""Training batches, as a pure function of the seed and the step."""

import dataclasses
import functools
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence

import cv2
import grain
import numpy as np

from dcjax.data.source import Batch, Frame, Source
from dcjax.data.sparse_maps import Arrays
from dcjax.errors import InputError
from dcjax.geometry.projection import move_points
from dcjax.io.images import adjust_colours
from dcjax.simulator.parts import Rng

Size = tuple[int, int]
_EXAMPLES = 2**40  # More than any run sees.
_FEW_FRAMES = 32  # Grain's shuffle slows as sets shrink: 7 ms for each draw from three frames.


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """How a training example is cut from a frame.

    Attributes:
        crop: The height and width of an example.
        rows: Crops come from this many rows at the bottom, where a LiDAR has points; 0 for all.
        flip: Whether to mirror half of the examples.
        sparsifier: Draws new input points from the label for every example of the source.
        rotation: Turns each example by up to this many degrees, either way.
        zoom: Enlarges each example by a factor in this range, and divides its depth by the same.
        jitter: Scales brightness, contrast and saturation by up to this share, either way.
        centred: Whether crops are the middle of those rows, rather than anywhere in them.
        follow_points: Whether to narrow those rows to the ones in which the frame has points.
        pad: Whether a frame that is smaller than the crop is padded, rather than refused.
        withhold: The share of an example's points that is dropped.
        encode: Gives a labelled example's "features", from its frame with the example's image.
    """

    crop: tuple[int, int]
    rows: int = 0
    flip: bool = True
    sparsifier: Callable[[Frame, Rng], Frame] | None = None
    rotation: float = 0.0
    zoom: tuple[float, float] = 1.0, 1.0
    jitter: float = 0.0
    centred: bool = False
    follow_points: bool = False
    pad: bool = False
    withhold: float = 0.0
    encode: Callable[[Frame], np.ndarray] | None = None


def _offset(rng: Rng, extent: int, crop: int) -> int:
    # Overshooting and clamping shows the network borders, where the horizon often lies, nearly as
    # often as the middle.
    overshoot = min(crop, extent - crop) // 2
    return int(np.clip(rng.integers(-overshoot, extent - crop + overshoot + 1), 0, extent - crop))


def _window(frame: Frame, size: Size, rng: Rng, augmentation: Augmentation) -> tuple[int, int]:
    """The top and left of a window of `size` in the frame."""
    height, width = frame.sparse.shape
    first, stop = height - (augmentation.rows or height), height
    if augmentation.follow_points and (lit := np.flatnonzero(frame.sparse.any(1))).size:
        first, stop = max(first, lit[0]), lit[-1] + 1
    stop = max(stop, size[0])
    first = int(np.clip(first, 0, stop - size[0]))
    if augmentation.centred:
        return (first + stop - size[0] + 1) // 2, (width - size[1]) // 2
    return first + _offset(rng, stop - first, size[0]), _offset(rng, width, size[1])


def _warp(
    arrays: Arrays, middle: Sequence[float], angle: float, scale: float, crop: Size
) -> Arrays:
    """The crop around `middle` (column, row), turned by `angle` degrees and enlarged by `scale`."""
    transform: np.ndarray = cv2.getRotationMatrix2D(middle, angle, scale)
    transform[:, 2] += np.subtract(crop[::-1], 1) / 2 - middle
    warped = {
        "rgb": cv2.warpAffine(arrays["rgb"], transform, crop[::-1]),
        "sparse": move_points(arrays["sparse"], transform, crop) / scale,
    }
    if "depth" in arrays:  # Moving each point, as for the input, would riddle a dense label.
        label = cv2.warpAffine(arrays["depth"], transform, crop[::-1], flags=cv2.INTER_NEAREST)
        warped["depth"] = label / scale
    return warped


def _padded(frame: Frame, size: Size) -> Frame:
    """Extends a frame below and to the right, without points or labels, to at least `size`."""
    margins = [(0, max(a - b, 0)) for a, b in zip(size, frame.sparse.shape, strict=True)]
    sparse, depth = (np.pad(x, margins) for x in (frame.sparse, frame.label_map()))
    rgb = np.pad(frame.rgb, [*margins, (0, 0)], "edge")
    return frame._replace(rgb=rgb, sparse=sparse, depth=depth)


def make_example(
    frame: Frame, rng: Rng, augmentation: Augmentation, labelled: bool, for_teacher: bool = False
) -> Arrays:
    """Crops and augments a frame's arrays alike. The label is included only with `labelled`.

    With `for_teacher`, an example whose colours are jittered also has its "clean_rgb".
    """
    (height, width), crop = frame.sparse.shape, augmentation.crop
    if height < crop[0] or width < crop[1]:
        if augmentation.pad:
            return make_example(_padded(frame, crop), rng, augmentation, labelled, for_teacher)
        raise InputError(
            f"frame {frame.name} is {height}x{width}, smaller than the crop of "
            f"{crop[0]}x{crop[1]}; lower config.data.crop"
        )
    scale = 1.0 if augmentation.zoom == (1, 1) else rng.uniform(*augmentation.zoom)
    scale = max(scale, crop[0] / height, crop[1] / width)
    rows, columns = round(crop[0] / scale), round(crop[1] / scale)
    top, left = _window(frame, (rows, columns), rng, augmentation)
    mirrored = augmentation.flip and rng.random() < 0.5

    arrays = {"rgb": frame.rgb, "sparse": frame.sparse}
    if labelled:
        arrays["depth"] = frame.label_map()
    if augmentation.rotation or scale != 1:
        angle = rng.uniform(-augmentation.rotation, augmentation.rotation)
        arrays = _warp(arrays, (left + (columns - 1) / 2, top + (rows - 1) / 2), angle, scale, crop)
    else:
        arrays = {name: x[top : top + rows, left : left + columns] for name, x in arrays.items()}
    if augmentation.withhold:
        arrays["sparse"] = arrays["sparse"] * (rng.random(crop) >= augmentation.withhold)
    if augmentation.jitter:
        arrays |= {"clean_rgb": arrays["rgb"]} if for_teacher else {}
        factors = 1 + augmentation.jitter * rng.uniform(-1, 1, 3).astype(np.float32)
        rgb = adjust_colours(arrays["rgb"] / np.float32(255), *factors)
        arrays["rgb"] = np.rint(255 * rgb).astype(np.uint8)
    example = {name: cv2.flip(x, 1) if mirrored else x.copy() for name, x in arrays.items()}
    if augmentation.encode and labelled:
        example["features"] = augmentation.encode(frame._replace(rgb=example["rgb"]))
    return example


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
    rows: range | None = None,
) -> grain.MapDataset[Batch]:
    """An endless data set whose element i is the batch of step i.

    Each domain is shuffled anew in each of its own epochs, independently of the others. With
    `rows`, only those examples of each batch are read.
    """

    def stream(domain: str) -> grain.MapDataset:
        frames = _epochs(sources[domain], zlib.crc32(domain.encode(), seed))
        if domain == "source" and augmentation.sparsifier:
            frames = frames.random_map(augmentation.sparsifier)
        crop = functools.partial(
            make_example,
            augmentation=augmentation,
            labelled=domain in labelled,
            for_teacher=domain == "target",
        )
        return frames.random_map(crop)

    streams = {domain: stream(domain) for domain in sources}

    def stack(examples: grain.MapDataset, step: int) -> Arrays:
        drawn = [examples[step * batch_size + row] for row in rows or range(batch_size)]
        return {name: np.stack([example[name] for example in drawn]) for name in drawn[0]}

    steps = grain.MapDataset.range(_EXAMPLES // batch_size)
    return steps.map(lambda step: {name: stack(part, step) for name, part in streams.items()})


def read_ahead(
    dataset: grain.MapDataset[Batch], start: int, stop: int, threads: int
) -> grain.DatasetIterator[Batch]:
    """Iterates over steps `start` to `stop`, preparing a few batches in background threads."""
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    return iter(dataset[start:stop].to_iter_dataset(options))
