"""Calibrations that follow no tool's layout: dcjax's keys with common synonyms, or bare numbers."""

import re

from dcjax.io.calibration import values
from dcjax.io.calibration.entries import Entry
from dcjax.io.calibration.parts import Parts

_INTRINSICS = "intrinsics", "intrinsic", "camera_matrix", "intrinsic_matrix", "k"
_DISTORTION = "distortion", "distortion_coefficients", "distortion_coeffs", "dist_coeffs", "d"
_DIRECTED = r"(\w+?)_to_(\w+)|(lidar|cam|camera)2(lidar|cam|camera)"
# Tools disagree on which way T_a_b points, so such a key gives no direction either.
_UNDIRECTED = r"transform|extrinsics?|extrinsic_matrix|t_(lidar_cam(era)?|cam(era)?_lidar)"
_NOTES = "name", "camera_name", "comment", "description", "date", "calibration_time"
_ERRORS = "rms", "reprojection_error", "avg_reprojection_error"


def read_camera(section: Entry, parts: Parts, *, nested: bool = False) -> None:
    """Reads whichever of lens model, intrinsics, distortion and image size a mapping has."""
    # As a camera_model, "pinhole" only says how rays are projected, whatever the lens then does.
    if (projection := section.take("camera_model")) and projection.text().lower() != "pinhole":
        parts.add_distortion(None, projection)
    parts.add_distortion(None, section.take("model", "distortion_model"))
    if entry := section.take(*_INTRINSICS):
        if entry.left("f[xy]") and not nested:
            read_camera(entry, parts, nested=True)
        else:
            parts.add_intrinsics(entry)
    if section.left("f[xy]"):
        parts.add_intrinsics(section)
    parts.add_distortion(section.take(*_DISTORTION))
    if section.left("k1"):
        parts.add_distortion(section)
    widths, heights = ("width", "image_width"), ("height", "image_height")
    if width := section.take(*widths):
        parts.add_size(width, section.need(*heights))
    elif section.take(*heights):
        section.need(*widths)
    if entry := section.take("resolution"):
        parts.add_size(entry)
    section.ignore(*_NOTES, *_ERRORS)


def read_transforms(section: Entry, parts: Parts) -> None:
    """Reads the transforms in a mapping. Their direction comes from the key, or from the user."""

    def ask_order(entry: Entry) -> str:
        return parts.demand("quaternion_order", entry, "does not say whether w comes first or last")

    for key in ("lidar_to_camera", "camera_to_lidar", *section.left(_DIRECTED)):
        if (entry := section.take(key)) and (match := re.fullmatch(_DIRECTED, key)):
            source, target = filter(None, match.groups())
            parts.link(source, target, values.transform(entry, ask_order), entry)
    for entry in map(section.need, section.left(_UNDIRECTED)):
        parts.link_sensors(values.transform(entry, ask_order), entry)
    if keys := section.left("|".join((*values.ROTATIONS, "qw"))):
        parts.link_sensors(values.transform(section, ask_order), section.children[keys[0]])


def read_keys(root: Entry, parts: Parts) -> None:
    """Reads what the other formats' readers have left, so these keys can be added to any file."""
    if root.has("format_version"):  # A rig.json, whose other entries describe its folder.
        root.ignore("format_version", "encoding", "lidar")
    if (section := root.take("camera")) and section.children:
        read_camera(section, parts)
    read_camera(root, parts)
    read_transforms(root, parts)


def read_numbers(root: Entry, parts: Parts) -> None:
    """Reads a file of nothing but numbers: fx, fy, cx and cy, a camera matrix, or a transform."""
    if root.children or any(item.children for item in root.items):
        return
    if not re.match(r"[-+.\d]", "".join(words := root.words())):
        raise root.fail("is not a calibration; expected lines such as 'intrinsics: [...]'")
    # Some versions of livox_camera_calib add a line of three angles and three zeros, as a report.
    is_livox = len(words) == 22 and words[-3:] == ["0"] * 3
    numbers = root.numbers(22)[:16] if is_livox else root.numbers(4, 9, 12, 16)
    if len(numbers) < 12:
        parts.add_intrinsics(root, numbers)
    else:
        parts.link_sensors(values.matrix(numbers), root)
