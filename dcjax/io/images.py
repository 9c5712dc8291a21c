"""The one checked reader and writer of image files."""

import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from dcjax.errors import InputError
from dcjax.io.files import StrPath

MAX_PIXELS = 40_000_000  # Above 8K video, far above any rig's frames.
MAX_BYTES = 10 * MAX_PIXELS  # Uncompressed, 16-bit colour with alpha takes 8 a pixel.
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm"})


def check_pixels(name: StrPath, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"{name}: {pixels:,} pixels; the limit is {MAX_PIXELS:,}")


def decode(path: StrPath, flags: int) -> np.ndarray:
    """Decodes a file with OpenCV's `flags`, after checking the size that its header declares."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as header,
        ):
            check_pixels(path, header.width * header.height)
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes")
        # Unlike imread, imdecode takes any path on Windows and refuses a cut-off JPEG.
        image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: more than the limit of {MAX_PIXELS:,} pixels") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or 'not an image, or damaged'}") from error
    if image is None:
        raise InputError(f"{path}: the image is damaged or cut off")
    return image


def read_image(path: StrPath) -> np.ndarray:
    """Reads a colour, grey, palette or 16-bit image as uint8 (H, W, 3) RGB, without alpha.

    An EXIF orientation is ignored: calibration and depth refer to the stored pixel grid.
    """
    image = decode(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def adjust_colours(images: Any, brightness: Any, contrast: Any, saturation: Any) -> Any:
    """Scales these three in NumPy or JAX images (..., H, W, 3) in 0..1."""
    grey = (images[..., :1] + images[..., 1:2] + images[..., 2:]) / 3
    mean = grey.mean((-3, -2), keepdims=True)
    return (brightness * (mean + contrast * (grey - mean + saturation * (images - grey)))).clip(
        0, 1
    )


def _encode(image: np.ndarray, suffix: str) -> bytes:
    done, data = cv2.imencode(
        suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    )
    if not done:
        raise InputError(f"cannot store a {image.dtype} {image.shape} image as {suffix}")
    return data.tobytes()


def encode_png(image: np.ndarray) -> bytes:
    """The bytes of a PNG for a one-channel or RGB image of 8 or 16 bits."""
    return _encode(image, ".png")


def encode_jpeg(image: np.ndarray) -> bytes:
    return _encode(image, ".jpg")
