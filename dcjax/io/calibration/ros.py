"""ROS's camera_info, as a calibrator's file or a printed message, and printed tf messages."""

import numpy as np

from dcjax.geometry import projection, rig_check
from dcjax.io.calibration import values
from dcjax.io.calibration.entries import Entry
from dcjax.io.calibration.parts import Parts


def _frame_id(entry: Entry) -> str:
    return entry.text().lower().strip("/")


def _header_frame(header: Entry) -> str:
    header.ignore("seq", "stamp")
    return _frame_id(header.need("frame_id"))


def _window(root: Entry, parts: Parts, reshaped: bool) -> np.ndarray:
    """Records the size of the images after the region of interest and binning.

    Returns:
        The (3, 3) matrix that moves the whole sensor's pixels to those images' pixels.
    """
    width = root.need("image_width", "width")
    size = whole = np.array(root.need("image_height", "height").pixels() + width.pixels())
    top = left = 0
    if roi := root.take("roi"):
        keys = "y_offset", "x_offset", "height", "width"
        top, left, *window = (roi.need(key).pixels(least=0)[0] for key in keys)
        size = np.where(window, window, whole)  # Zero stands for the whole sensor.
        if (size + np.array([top, left]) > whole).any():
            raise roi.fail("reaches beyond the image")
        is_moved = (entry := roi.take("do_rectify")) and entry.text().lower() in ("true", "1")
        if (size != whole).any():
            if reshaped and is_moved:
                raise roi.fail("is moved by rectification (do_rectify); use the raw images")
            parts.stated.setdefault("off_centre", True)
    entries = root.take("binning_y"), root.take("binning_x")
    down, across = (max(1, entry.pixels(least=0)[0]) if entry else 1 for entry in entries)
    parts.add("image size", (int(size[0] // down), int(size[1] // across)), width)
    crop = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]])
    return projection.resizing((down, across), (1, 1)) @ crop


def read_camera_info(root: Entry, parts: Parts) -> None:
    """K and D describe the raw images, and R and P the rectified ones."""
    if not (root.has("projection_matrix") or root.has("k", "p")):
        return
    raw, rectified = root.need("camera_matrix", "k"), root.need("projection_matrix", "p")
    matrices = {"raw": values.camera_matrix(raw)}
    matrices["rectified"], offset = values.split_projection(rectified)
    turn = root.take("rectification_matrix", "r")
    to_rectified = values.rigid(turn.numbers(9) if turn else np.eye(3), np.zeros(3))
    values.check(turn or root, rig_check.check_rigid, to_rectified)
    entry, name = root.need("distortion_coefficients", "d"), root.take("distortion_model")
    model = values.lens_model(name) if name and name.text() else "pinhole"
    distortion = entry.numbers(*values.COUNTS)
    if model == "fisheye" and not distortion[4:].any():  # Some drivers always write five numbers.
        distortion = distortion[:4]

    is_turned = not np.allclose(to_rectified, np.eye(4))
    differ = (
        is_turned
        or distortion.any()
        or model == "fisheye"
        or not np.allclose(matrices["raw"], matrices["rectified"])
    )
    doubt = "is for rectified images and the camera matrix for raw ones, and they differ"
    kind = (
        parts.demand("image_type", rectified, doubt) if differ else parts.ask("image_type", "raw")
    )
    parts.add_intrinsics(raw, _window(root, parts, differ and kind == "rectified") @ matrices[kind])
    parts.add("distortion", distortion if kind == "raw" else np.empty(0), entry)
    parts.add("lens model", model if kind == "raw" else "pinhole", name or entry)

    if is_turned or offset.any():
        # The tf tree often gives both cameras of a pair the first one's rectified frame.
        doubt = "is of a stereo pair, so the transform may end in either of two frames"
        frame = parts.demand("camera_frame", rectified, doubt)
        start = to_rectified if frame == "raw" else values.rigid(np.eye(3), offset)
        end = np.linalg.inv(to_rectified) if kind == "raw" else np.eye(4)
        parts.add("rectification", end @ start, rectified)
    if header := root.take("header"):
        parts.add("camera frame", _header_frame(header), header)


def read_tf(root: Entry, parts: Parts) -> None:
    """A TFMessage or TransformStamped. Each transform moves points from the child to the parent."""
    if root.has("child_frame_id"):
        messages = [root]
    else:
        messages = root.need("transforms").items if root.has("transforms") else []
    for message in messages:
        child = _frame_id(message.need("child_frame_id"))
        parent = _header_frame(message.need("header"))
        entry = message.need("transform")
        parts.link(child, parent, values.transform(entry, lambda _: "xyzw"), entry, optional=True)
