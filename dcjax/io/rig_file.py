"""Reads and writes `rig.json`, which describes the sensors behind a folder of projected frames.

Version 2 adds what the user declared about the rig, such as `lidar_tilt`. Version 1 has none of it.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dcjax.errors import InputError
from dcjax.geometry.calibration import Calibration
from dcjax.geometry.scan_lines import Lidar
from dcjax.io.calibration import read_calibration
from dcjax.io.depth import ENCODINGS
from dcjax.io.files import read_versioned_json

RIG_FILE, FORMAT_VERSION = "rig.json", 2


class RigFile(NamedTuple):
    """The calibration of the folder's images, its depth encoding, and the beams if known."""

    calibration: Calibration
    encoding: str
    lidar: Lidar | None

    def encode(self) -> bytes:
        assert self.calibration.size is not None
        lidar = self.lidar and self.lidar._asdict() | {"elevations": self.lidar.elevations.tolist()}
        entries = {
            "format_version": FORMAT_VERSION,
            "encoding": self.encoding,
            "height": self.calibration.size[0],
            "width": self.calibration.size[1],
            "intrinsics": self.calibration.intrinsics.tolist(),
            "lidar_to_camera": self.calibration.lidar_to_camera.tolist(),
            **{key: value for key, value in self.calibration.declared._asdict().items() if value},
            "lidar": lidar,
        }
        lines = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in entries.items())
        return f"{{\n{lines}\n}}\n".encode()


def read_rig(folder: Path, encoding: str = "") -> RigFile | None:
    """Reads the folder's rig.json, if it has one. A given `encoding` must agree with it."""
    if not (path := folder / RIG_FILE).is_file():
        return None
    record, calibration = read_versioned_json(path, FORMAT_VERSION), read_calibration(path)
    try:
        if lidar := record.get("lidar"):
            angles = np.sort(np.array(lidar["elevations"], float).ravel())
            lidar = Lidar(angles, float(lidar["step"]), float(lidar["max_range"]))
            if not (len(angles) and np.abs(angles).max() < 90 and min(lidar[1:]) >= 0.005):
                raise ValueError("the LiDAR's angles or range")
        if record["encoding"] not in ENCODINGS or not calibration.size:
            raise ValueError("the encoding or the size")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: a field is missing or wrong ({error})") from error
    if encoding not in ("", record["encoding"]):
        raise InputError(
            f"{path}: sparse/ and depth/ are encoded as {record['encoding']}, not {encoding}"
        )
    return RigFile(calibration, record["encoding"], lidar or None)
