"""The calibration files of public data sets other than KITTI."""

from dcjax.io.calibration import values
from dcjax.io.calibration.entries import Entry
from dcjax.io.calibration.parts import Parts


def read_nuscenes(root: Entry, parts: Parts) -> None:
    """calibrated_sensor.json: each sensor's pose in the vehicle, with a quaternion w, x, y, z."""
    if not any(record.has("sensor_token") for record in root.items):
        return
    records: dict[str, dict[str, Entry]] = {"camera": {}, "lidar": {}}
    for record in root.items:
        lens, token = record.children.get("camera_intrinsic"), record.need("token")
        others = records["camera" if lens and lens.words() else "lidar"]
        if others.setdefault(token.text().lower(), record) is not record:
            raise token.fail("is given twice")
    chosen = []
    for sensor in ("camera", "lidar") if parts.needs_lidar else ("camera",):
        chosen.append(record := records[sensor][parts.choose(sensor, records[sensor], root)])
        parts.link(sensor, "vehicle", values.transform(record, lambda _: "wxyz"), record)
        if sensor == "camera":
            parts.add_intrinsics(record.need("camera_intrinsic"))
        record.ignore("sensor_token", "camera_intrinsic")
    for record in root.items:
        if record not in chosen:
            record.skip()


def read_sustech(root: Entry, parts: Parts) -> None:
    """SUSTechPOINTS: only a flat `intrinsic` and a flat `extrinsic`, from LiDAR to camera."""
    if sorted(root.left("(?!extrinsic_ok).*")) != ["extrinsic", "intrinsic"]:
        return
    if [len(root.children[key].items) for key in ("extrinsic", "intrinsic")] == [16, 9]:
        entry = root.need("extrinsic")
        parts.link_sensors(values.matrix(entry.numbers(16)), entry, "lidar_to_camera")
        root.ignore("extrinsic_ok")  # An earlier estimate, which their program does not read.


def read_rellis(root: Entry, parts: Parts) -> None:
    """RELLIS-3D: `LIDAR-CAMERA` is the camera's pose in the Ouster's frame; see also `vel2os1`."""
    for key in root.left(r"(os1|lidar)\w*-\w*cam\w*|vel2os1"):
        if root.children[key].has("q", "t") and root.children[key].children["q"].has("w"):
            entry = root.need(key)
            source = "vel" if key == "vel2os1" else "camera"
            parts.link(source, "lidar", values.transform(entry, lambda _: "xyzw"), entry)
