"""Reads and writes image files, and tells what is wrong with one in the user's terms."""

import functools
import io
import os
import struct
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin

from dcjax.errors import InputError
from dcjax.io.files import StrPath

MAX_PIXELS = 40_000_000  # More than 8K video has.
MAX_BYTES = 10 * MAX_PIXELS  # Uncompressed 16-bit colour with alpha takes 8 bytes a pixel.
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm"})
_SAMPLES = 64  # The number of a recording's images from which its bit depth is found.
_WIDTH, _HEIGHT, _ORIENTATION = 256, 257, 274  # TIFF tags.

# A file that cannot be read gets our message, so the decoders need not print theirs.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.\w+ImagePlugin")
if "OPENCV_LOG_LEVEL" not in os.environ:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def check_pixels(name: StrPath, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"{name}: {pixels:,} pixels; the limit is {MAX_PIXELS:,}")


def _decode_with_opencv(content: bytes) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise OSError
    return image if image.ndim == 2 else image[..., 2::-1]


def _decode_tiff(path: StrPath, content: bytes) -> np.ndarray:
    """Pillow reads only the tags, as it knows neither 64-bit floats nor 16-bit colour."""
    is_big = content[2:4] == b"+\0"
    tags = TiffImagePlugin.ImageFileDirectory_v2(content[: 16 if is_big else 8])
    (file := io.BytesIO(content)).seek(start := tags.next)
    tags.load(file)
    check_pixels(path, tags[_WIDTH] * tags[_HEIGHT])
    if (turn := tags.get(_ORIENTATION, 1)) != 1:
        # OpenCV turns a TIFF whatever its flags say, so it gets a copy whose tag says upright.
        entry = ("<" if content[:2] == b"II" else ">") + ("HHQH" if is_big else "HHIH")
        old, new = (struct.pack(entry, _ORIENTATION, 3, 1, value) for value in (turn, 1))
        content = content[:start] + content[start:].replace(old, new, 1)
    return _decode_with_opencv(content)


def _decode(path: StrPath, content: bytes) -> np.ndarray:
    if content.startswith((b"II", b"MM")):
        return _decode_tiff(path, content)
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        header = Image.open(io.BytesIO(content))
        check_pixels(path, header.width * header.height)
    is_deep_colour = header.mode != "I;16" and ";16" in str(header.tile)
    header.verify()
    # Pillow reads the common formats, because libpng and libjpeg print to stderr under OpenCV.
    if is_deep_colour or header.format not in ("PNG", "JPEG", "MPO"):
        return _decode_with_opencv(content)
    image = Image.open(io.BytesIO(content))
    image.info.pop("transparency", None)
    return np.array(image if image.mode in ("L", "I;16", "RGB") else image.convert("RGB"))


def decode_bytes(name: StrPath, content: bytes) -> np.ndarray:
    """An image's pixels as they are stored: (H, W), or (H, W, 3) RGB without any alpha.

    An orientation tag is ignored, because calibration and depth refer to the stored pixel grid.
    """
    try:
        return _decode(name, content)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{name}: more than the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # The decoders raise many kinds.
        raise InputError(f"{name}: not an image, or damaged or cut off") from error


def decode(path: StrPath) -> np.ndarray:
    """Like `decode_bytes`, for a file."""
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes")
        return decode_bytes(path, Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def as_rgb(name: StrPath, image: np.ndarray) -> np.ndarray:
    """Decoded colour or grey pixels as (H, W, 3) RGB, in their own uint8 or uint16."""
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{name}: holds {image.dtype}, but an image must have 8 to 16 bits")
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


def read_stored_image(path: StrPath) -> np.ndarray:
    """A colour, grey or palette image file as (H, W, 3) RGB, in its own uint8 or uint16."""
    return as_rgb(path, decode(path))


def bits_used(images: Iterable[np.ndarray]) -> int:
    """The least of 8, 10, 12, 14 and 16 bits that holds every value of these images."""
    brightest = max((int(image.max()) for image in images), default=0)
    return next(bits for bits in (8, 10, 12, 14, 16) if brightest < 2**bits)


def to_8_bits(image: np.ndarray, bits: int) -> np.ndarray:
    """A uint16 image that uses its lowest `bits` as uint8. A uint8 image stays as it is."""
    if image.dtype != np.uint8:
        image = np.minimum(image >> (bits - 8), 255)
    return np.ascontiguousarray(image, np.uint8)


def read_image(path: StrPath) -> np.ndarray:
    """Reads a colour, grey or palette image as uint8 (H, W, 3) RGB, on its stored pixel grid.

    Cameras store 10, 12 or 14 bits in 16-bit files. The brightest pixel tells how many are used.
    """
    image = read_stored_image(path)
    return to_8_bits(image, bits_used([image]))


class ImageSeries:
    """Reads the images of one recording or folder, so that all 16-bit ones are scaled alike."""

    def __init__(self, paths: Iterable[StrPath]) -> None:
        self._paths = list(paths)

    @functools.cached_property
    def _bits(self) -> int:
        def bits(path: StrPath) -> int:
            try:
                return bits_used([read_stored_image(path)])
            except InputError:  # It is reported when its own frame is read.
                return 8

        return max(map(bits, self._paths[:: len(self._paths) // _SAMPLES + 1]))

    def read(self, path: StrPath) -> np.ndarray:
        """Like `read_image`, with the bit depth found from a sample of the whole series."""
        image = read_stored_image(path)
        return to_8_bits(image, 8 if image.dtype == np.uint8 else self._bits)


def adjust_colours(images: Any, brightness: Any, contrast: Any, saturation: Any) -> Any:
    """Scales the brightness, contrast and saturation of NumPy or JAX (..., H, W, 3) in 0..1."""
    grey = (images[..., :1] + images[..., 1:2] + images[..., 2:]) / 3
    mean = grey.mean((-3, -2), keepdims=True)
    adjusted = brightness * (mean + contrast * (grey - mean + saturation * (images - grey)))
    return adjusted.clip(0, 1)


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """The bytes of a file with this suffix, for a one-channel or RGB image."""
    done, data = cv2.imencode(
        suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    )
    if not done:
        raise InputError(f"cannot store a {image.dtype} {image.shape} image as {suffix}")
    return data.tobytes()


def encode_png(image: np.ndarray) -> bytes:
    return encode_image(image, ".png")


def encode_jpeg(image: np.ndarray) -> bytes:
    return encode_image(image, ".jpg")
