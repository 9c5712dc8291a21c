"""Depth files in the encodings that data sets use. In memory depth is metres, and 0 is missing."""

import io
from pathlib import Path

import cv2
import numpy as np

from dcjax.errors import InputError, naming
from dcjax.io.files import StrPath, write_atomically
from dcjax.io.images import check_pixels, decode, encode_png

# Stored units per metre, and the largest stored value that is a depth; any above it is the sky.
_INTEGER = {
    "kitti": (256, 65535),
    "mm": (1000, 65535),
    "cm": (100, 65535),
    "vkitti": (100, 65534),
    "carla": ((2**24 - 1) / 1000, 2**24 - 2),
}
ENCODINGS = (*_INTEGER, "m")
DEPTH_SUFFIXES = frozenset({".png", ".tif", ".tiff", ".npy"})


def clean_depth(depth: np.ndarray) -> np.ndarray:
    """A float32 copy in which NaN, infinities and negative values are 0."""
    with np.errstate(over="ignore"):
        depth = np.asarray(depth, np.float32)
    return np.where(np.isfinite(depth) & (depth > 0), depth, np.float32(0))


def check_encoding(encoding: str) -> None:
    if encoding not in ENCODINGS:
        raise InputError(f"unknown depth encoding {encoding!r}; choose from {', '.join(ENCODINGS)}")


def one_channel(array: np.ndarray) -> np.ndarray:
    """(H, W, 1) as (H, W), and anything else as it is."""
    return array[..., 0] if array.shape[2:] == (1,) else array


def read_array(path: StrPath) -> np.ndarray:
    """The numbers in a `.npy` or image file, as they are stored."""
    if Path(path).suffix.lower() != ".npy":
        return decode(path, cv2.IMREAD_UNCHANGED)
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: not a readable NumPy array ({error})") from error
    check_pixels(path, array.size)
    return one_channel(array)


def read_depth(path: StrPath, encoding: str = "kitti") -> np.ndarray:
    """Reads a depth map as float32 (H, W) metres, with 0 where it is missing or sky.

    Args:
        path: A PNG, TIFF or `.npy` file.
        encoding: "kitti" (16 bits, 1/256 m), "mm", "cm", "vkitti" (cm, 65535 is sky), "carla"
            (24 bits in RGB, white is sky) or "m" (floating point).
    """
    check_encoding(encoding)
    return decode_depth(read_array(path), encoding, path)


def decode_depth(stored: np.ndarray, encoding: str, path: StrPath) -> np.ndarray:
    """Metres from the numbers that `path` holds, with any colour in OpenCV's order."""
    if encoding == "m":
        expected, fits = "one floating-point channel", stored.ndim == 2 and stored.dtype.kind == "f"
    elif encoding == "carla":
        expected = "three or four 8-bit channels"
        fits = stored.dtype == np.uint8 and stored.shape[2:] in ((3,), (4,))
    else:
        expected, fits = "one 16-bit channel", stored.ndim == 2 and stored.dtype == np.uint16
    if not fits:
        found = f"{stored.dtype} of shape {stored.shape}"
        raise InputError(f"{path}: holds {found}, but encoding {encoding!r} expects {expected}")

    if encoding == "m":
        return clean_depth(stored)
    if encoding == "carla":
        blue, green, red = np.moveaxis(stored[..., :3], -1, 0).astype(np.int32)
        if (red == green).all() and (green == blue).all() and (red % 255).any():
            raise InputError(f"{path}: a grey preview, but encoding 'carla' expects 24-bit depth")
        stored = red + (green << 8) + (blue << 16)
    scale, largest = _INTEGER[encoding]
    return np.where(stored <= largest, stored.astype(np.float32) / np.float32(scale), np.float32(0))


def encode_npy(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array.astype(np.float32))
    return buffer.getvalue()


def _stored(depth: np.ndarray, encoding: str) -> tuple[np.ndarray, float, float]:
    """The numbers that would be stored, the largest that can be, and the depth that means."""
    scale, largest = _INTEGER.get(encoding, (1, float(np.finfo(np.float32).max)))
    depth = depth.astype(np.float64)
    return depth if encoding == "m" else np.rint(depth * scale), largest, largest / scale


def storable(depth: np.ndarray, encoding: str) -> np.ndarray:
    """Where `encoding` can hold the depth, or that it is missing."""
    stored, largest, _ = _stored(depth, encoding)
    return (depth == 0) | ((stored > 0) & (stored <= largest))


def encode_depth(depth: np.ndarray, encoding: str) -> bytes:
    """The bytes of a PNG, or for encoding "m" of a `.npy` file; see `write_depth`."""
    check_encoding(encoding)
    if depth.ndim != 2 or not depth.size:
        raise InputError(f"depth must have shape (H, W), not {depth.shape}")
    depth = np.where(np.isnan(depth), 0, depth)
    stored, _, furthest = _stored(depth, encoding)
    if (unfit := ~storable(depth, encoding)).any():
        raise InputError(
            f"{unfit.sum()} values, such as {depth[unfit][0]:g} m, do not fit encoding "
            f"{encoding!r}, which holds depths above 0 and up to {furthest:g} m"
        )

    if encoding == "m":
        return encode_npy(stored)
    if encoding == "carla":
        return encode_png((stored.astype(np.int32)[..., None] >> (0, 8, 16)).astype(np.uint8))
    return encode_png(stored.astype(np.uint16))


def write_depth(path: StrPath, depth: np.ndarray, encoding: str = "kitti") -> None:
    """Writes (H, W) metres to a `.png`, or with encoding "m" to a `.npy`, replacing that file.

    0 and NaN are stored as missing. Any other value that the encoding cannot hold is an error.
    """
    suffix = ".npy" if encoding == "m" else ".png"
    with naming(path):
        content = encode_depth(np.asarray(depth), encoding)
    if Path(path).suffix.lower() != suffix:
        raise InputError(f"{path}: encoding {encoding!r} is written as {suffix}")
    write_atomically(Path(path), content)
