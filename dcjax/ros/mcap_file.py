"""Writes serialised ROS 2 messages as one MCAP file, which Foxglove and `ros2 bag play` open."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rosbags import interfaces, rosbag2

from dcjax.io.files import replacing
from dcjax.ros.outputs import typestore

_NEVER = interfaces.QosTime(0, 0)
# A player must keep static transforms for a viewer that starts later, as their publisher did.
_LATCHED = interfaces.Qos(
    history=interfaces.QosHistory.KEEP_LAST,
    depth=1,
    reliability=interfaces.QosReliability.RELIABLE,
    durability=interfaces.QosDurability.TRANSIENT_LOCAL,
    deadline=_NEVER,
    lifespan=_NEVER,
    liveliness=interfaces.QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_NEVER,
    avoid_ros_namespace_conventions=False,
)


@contextlib.contextmanager
def writing_mcap(path: Path) -> Iterator[Callable[[str, str, int, bytes], None]]:
    """Yields `write(topic, type, time in nanoseconds, message)`. The file is whole or absent."""
    connections: dict[str, Any] = {}

    def write(topic: str, kind: str, time: int, message: bytes) -> None:
        if topic not in connections:
            qos = [_LATCHED] if topic == "/tf_static" else []
            connections[topic] = writer.add_connection(
                topic, kind, typestore=typestore(), offered_qos_profiles=qos
            )
        writer.write(connections[topic], time, message)

    with replacing(path) as partial:
        # rosbags writes a folder. Its MCAP holds all that the folder's metadata.yaml says.
        folder = partial / path.stem
        # Version 8 states QoS in numbers, as the releases before Jazzy need it.
        writer = rosbag2.Writer(folder, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP)
        writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
        with writer:
            yield write
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as aside:
            partial.rename(moved := Path(aside) / "bag")
            next(moved.glob("*/*.mcap")).rename(partial)
