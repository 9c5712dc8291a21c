"""The files of calibration tools. docs/calibration.md says where each convention was checked."""

import numpy as np

from dcjax.geometry.rig_check import MAX_TILT, tilt
from dcjax.io.calibration import plain, values
from dcjax.io.calibration.entries import Entry
from dcjax.io.calibration.parts import Parts

_FAST_LIVO_SETTINGS = "common time_offset preprocess vio imu lio local_map uav publish evo"


def read_kalibr(root: Entry, parts: Parts) -> None:
    """A camchain. T_cam_imu moves points from the IMU, and T_cn_cnm1 from the previous camera."""
    if not (names := root.left(r"cam\d+")):
        return
    chosen = parts.choose("camera", names, root)
    parts.add("camera frame", chosen, root)
    for name in names:
        section = root.need(name)
        previous = f"cam{int(name[3:]) - 1}"
        for key, source in ("t_cam_imu", "imu"), ("t_cam_lidar", "lidar"), ("t_cn_cnm1", previous):
            if entry := section.take(key):
                parts.link(source, name, values.matrix(entry.numbers(16)), entry, optional=True)
        if name == chosen:
            plain.read_camera(section, parts)
            section.ignore("rostopic", "cam_overlaps", "timeshift_cam_imu", "line_delay")
        else:
            section.skip()


def read_koide(root: Entry, parts: Parts) -> None:
    """direct_visual_lidar_calibration's calib.json. Its camera section has plain keys."""
    if root.has("camera", "results") or root.has("camera", "meta"):
        entry = (results := root.need("results")).need("t_lidar_camera")
        parts.link("camera", "lidar", values.transform(entry, lambda _: "xyzw"), entry)
        results.ignore("init_t_lidar_camera", "init_t_lidar_camera_auto")
        root.ignore("meta")


def read_opencalib(root: Entry, parts: Parts) -> None:
    """SensorsCalibration's files. An extrinsic moves points from its sensor to its target."""
    for key in root.left():
        if not root.children[key].has("param_type", "param"):
            continue
        section = root.need(key)
        source, target = (
            section.need(f"{end}sensor_name").text().lower() for end in ("", "target_")
        )
        param = section.need("param")
        if section.need("param_type").text() == "extrinsic":
            entry = param.need("sensor_calib")
            parts.link(source, target, values.matrix(entry.numbers(16)), entry)
            param.ignore("time_lag")
        else:
            parts.add_intrinsics(param.need("cam_k"))
            parts.add_distortion(param.need("cam_dist"))
            parts.add_size(param.need("img_dist_w"), param.need("img_dist_h"))
            parts.add("camera frame", source, section)
        section.ignore("device_type")


def read_fast_livo(root: Entry, parts: Parts) -> None:
    """FAST-LIVO2's camera file and its settings, apart or together as ROS 2 parameters."""
    for key in root.left():
        if root.children[key].has("ros__parameters") and not root.has("extrin_calib"):
            root = root.need(key).need("ros__parameters")
            break
    if section := root.take("extrin_calib"):
        rotation, shift = section.need("rcl"), section.need("pcl")
        parts.link("lidar", "camera", values.rigid(rotation.numbers(9), shift.numbers(3)), rotation)
        section.ignore("extrinsic_r", "extrinsic_t")  # From the LiDAR to the IMU.
        root.ignore(*_FAST_LIVO_SETTINGS.split(), "pcd_save", "image_save")
    if root.has("camera") and root.children["camera"].has("cam_fx"):
        root = root.need("camera")
    if root.has("cam_fx"):
        parts.add_distortion(None, model := root.need("cam_model"))
        numbers = values.named(root, "cam_fx", "cam_fy", "cam_cx", "cam_cy")
        parts.add_intrinsics(root.children["cam_fx"], numbers)
        parts.add_size(root.need("cam_width"), root.need("cam_height"))
        keys = {name: f"cam_d{index}" for index, name in enumerate(values.COEFFICIENTS[:5])}
        if values.lens_model(model) == "fisheye":
            keys = {name: name for name in ("k1", "k2", "k3", "k4")}
        found = {name: entry.number() for name in keys if (entry := root.take(keys[name]))}
        parts.add("distortion", found, model)
        # The program shrinks images by this itself. The other values are for the recorded ones.
        root.ignore("scale")


def read_livox(root: Entry, parts: Parts) -> None:
    """livox_camera_calib's calib.yaml. Its camera section has plain keys; the rest are settings."""
    if root.has("camera", "common", "calib"):
        root.ignore("common", "calib")


def read_autoware(root: Entry, parts: Parts) -> None:
    """Autoware's camera file. Other tools copy its keys, some with the opposite direction."""
    if not root.has("cameramat"):
        return
    parts.add_intrinsics(root.need("cameramat"))
    parts.add_distortion(root.need("distcoeff"), root.take("distmodel"))
    if size := root.take("imagesize"):
        parts.add_size(size)
    root.ignore("reprojectionerror")
    if entry := root.take("cameraextrinsicmat"):
        matrix = values.matrix(entry.numbers(16))
        # Its intrinsic calibrator writes the identity in place of a transform.
        if not np.array_equal(matrix, np.eye(4)):
            # The rig check refuses the opposite direction, unless both give the expected tilt.
            expected = parts.stated.get("lidar_tilt", 0)
            both = all(abs(tilt(m) - expected) <= MAX_TILT for m in (matrix, matrix.T))
            parts.link_sensors(matrix, entry, "" if both else "camera_to_lidar")
