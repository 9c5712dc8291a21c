"""The ways of writing a camera matrix, a lens distortion and a rigid transform."""

from collections.abc import Callable

import cv2
import numpy as np

from dcjax.errors import InputError
from dcjax.geometry import rig_check
from dcjax.io.calibration.entries import Entry

_LENS_MODELS = {
    "pinhole": "pinhole plumb_bob radtan radial-tangential radial_tangential brown_conrady "
    "rational rational_polynomial",
    "fisheye": "fisheye equidistant equi equidistantcamera kannala_brandt kb4",
    "none": "none",
}
_RADIAL_AND_TANGENTIAL = "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"
# In OpenCV's order, which ends with thin prism and tilt. Its pinhole model takes any of `COUNTS`.
COEFFICIENTS = *_RADIAL_AND_TANGENTIAL, "s1", "s2", "s3", "s4", "taux", "tauy"
COUNTS = 0, 4, 5, 8, 12, 14
_FISHEYE_COEFFICIENTS = "k1", "k2", "k3", "k4"
_QUATERNIONS = "quaternion", "q", "orientation", "quaternion_xyzw", "quaternion_wxyz"
_ANGLES = "rvec", "rotation_vector", "rpy_degrees", "rpy_radians"
ROTATIONS = "rotation", "r", "rotation_matrix", *_QUATERNIONS, *_ANGLES
TRANSLATIONS = "translation", "t", "tvec", "position", "xyz"

# Asks the user for a quaternion's order, given the entry that leaves it open.
AskOrder = Callable[[Entry], str]


def check(entry: Entry, test: Callable[[np.ndarray], None], matrix: np.ndarray) -> np.ndarray:
    """The matrix, if it passes a test of `rig_check`. A failure is told with the entry's line."""
    try:
        test(matrix)
    except InputError as error:
        raise entry.fail(f"is wrong: {error}" if entry.key else str(error)) from None
    return matrix


def named(entry: Entry, *keys: str) -> np.ndarray:
    """The numbers under the given keys of a mapping."""
    return np.array([entry.need(key).number() for key in keys])


def camera_matrix(entry: Entry, numbers: np.ndarray | None = None) -> np.ndarray:
    """(3, 3) from nine numbers, or from fx, fy, cx and cy in that order or by name."""
    skew = 0.0
    if numbers is None and entry.left("f[xy]"):
        numbers = named(entry, "fx", "fy", "cx", "cy")
        skew = given.number() if (given := entry.take("skew")) else 0.0
    elif numbers is None:
        numbers = entry.numbers(4, 9)
    if numbers.size == 4:
        fx, fy, cx, cy = numbers
        numbers = np.array([fx, skew, cx, 0, fy, cy, 0, 0, 1])
    return check(entry, rig_check.check_camera_matrix, numbers.reshape(3, 3))


def lens_model(entry: Entry) -> str:
    """Whether the entry names the "pinhole" model, the "fisheye" model, or "none"."""
    name = entry.text()
    for model, names in _LENS_MODELS.items():
        if name.lower() in names.split():
            return model
    raise entry.fail(
        f"is {name[:40]!r}, which is not supported. Use pinhole (plumb_bob, radtan, "
        "rational_polynomial) or fisheye (equidistant), or undistort the images first"
    )


def coefficients(entry: Entry) -> np.ndarray | dict[str, float]:
    """Distortion coefficients as a list or by name, as they were written."""
    if entry.left(r"[kps]\d"):
        return {name: child.number() for name in COEFFICIENTS if (child := entry.take(name))}
    numbers = entry.numbers(*COUNTS)
    # "-0,28, 0,07, 0, 0, ..." can split into a count that OpenCV takes.
    if np.abs(numbers).max(initial=0) > 1 and not (numbers % 1).any():
        raise entry.fail("is all whole numbers (write 0.5, not 0,5)")
    return numbers


def ordered_coefficients(
    model: str | None, given: np.ndarray | dict[str, float], entry: Entry
) -> tuple[float, ...]:
    """The result of `coefficients` in OpenCV's order for a lens model; by default the pinhole."""
    if isinstance(given, dict):
        if model is None and given.keys() == {*_FISHEYE_COEFFICIENTS}:
            raise entry.fail("has k1 to k4 but no model; add 'model: fisheye' or 'model: pinhole'")
        names = _FISHEYE_COEFFICIENTS if model == "fisheye" else COEFFICIENTS
        if foreign := [name for name in given if given[name] and name not in names]:
            raise entry.fail(f"has {foreign[0]}, but the fisheye model has only k1 to k4")
        last = max((names.index(name) for name in given if name in names), default=0)
        count = min(count for count in COUNTS if count > last)
        given = np.array([given.get(name, 0.0) for name in names[:count]])
    if model == "fisheye" and len(given) != 4:
        raise entry.fail(f"needs 4 numbers for a fisheye, not {len(given)}")
    if model == "none" and given.any():
        raise entry.fail("is not zero, but the distortion model is none")
    return tuple(given.tolist())


def quaternion(entry: Entry, numbers: np.ndarray, order: str) -> np.ndarray:
    """The (3, 3) rotation of four numbers in the order "xyzw" or "wxyz"."""
    if abs((length := np.hypot.reduce(numbers)) - 1) > 0.01:
        raise entry.fail(f"is not a rotation: the quaternion's length is {length:.3g}, not 1")
    w, vector = numbers[order.index("w")], np.delete(numbers, order.index("w"))
    sine = np.linalg.norm(vector)
    return cv2.Rodrigues(vector * 2 * np.arctan2(sine, w) / (sine or 1))[0]


def _rotation(entry: Entry, ask_order: AskOrder) -> np.ndarray:
    key = entry.key.lower()
    if key.startswith("rpy"):  # About the fixed x, y and z axes in turn, as in URDF and tf.
        angles = entry.numbers(3) * (np.pi / 180 if key == "rpy_degrees" else 1)
        roll, pitch, yaw = (cv2.Rodrigues(vector)[0] for vector in np.diag(angles))
        return yaw @ pitch @ roll
    if key in _ANGLES:
        return cv2.Rodrigues(entry.numbers(3))[0]
    for prefix in ("", "q"):
        if entry.has(f"{prefix}w"):
            return quaternion(entry, named(entry, *(prefix + axis for axis in "xyzw")), "xyzw")
    numbers = entry.numbers(4) if key in _QUATERNIONS else entry.numbers(3, 4, 9)
    if len(numbers) == 3:
        raise entry.fail(f"has three numbers; say what they are by the key {', '.join(_ANGLES)}")
    if len(numbers) == 9:
        return numbers.reshape(3, 3)
    order = key[-4:] if key.startswith("quaternion_") else ask_order(entry)
    return quaternion(entry, numbers, order)


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """(4, 4) from nine and three numbers."""
    return np.r_[np.c_[rotation.reshape(3, 3), translation], [(0, 0, 0, 1)]]


def matrix(numbers: np.ndarray) -> np.ndarray:
    """(4, 4) from its 16 numbers, or from the 12 of its first three rows."""
    return np.r_[numbers, 0, 0, 0, 1][:16].reshape(4, 4)


def transform(entry: Entry, ask_order: AskOrder) -> np.ndarray:
    """(4, 4) from a matrix, a rotation and a translation, or x, y, z and a quaternion."""
    if entry.has("qw"):
        return rigid(_rotation(entry, ask_order), named(entry, *"xyz"))
    if entry.children and not entry.has("data"):
        rotation, shift = _rotation(entry.need(*ROTATIONS), ask_order), entry.need(*TRANSLATIONS)
        return rigid(rotation, named(shift, *"xyz") if shift.has("x") else shift.numbers(3))
    if len(numbers := entry.numbers(7, 12, 16)) == 7:
        return rigid(quaternion(entry, numbers[3:], ask_order(entry)), numbers[:3])
    return matrix(numbers)


def split_projection(entry: Entry) -> tuple[np.ndarray, np.ndarray]:
    """The camera matrix K and the translation t in metres of a projection matrix K [I | t]."""
    projection = entry.numbers(12).reshape(3, 4)
    intrinsics = camera_matrix(entry, projection[:, :3])
    return intrinsics, np.linalg.solve(intrinsics, projection[:, 3])
