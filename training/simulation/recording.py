"""A simulated drive as a bag, as a driver and an odometry node would have recorded it."""

from pathlib import Path
from typing import Any

from rosbags.rosbag2 import StoragePlugin, Writer

from gbnet_ros.cloud import Cloud
from gbnet_ros.io import pointcloud2
from gbnet_ros.io.types import CLOUD, STORE, TF, msg, serialise, time_of

from .lidar import Lidar
from .street import SPEED_M_S, drive

FRAME = "simulated_lidar"
_START_NS = 10**9
_DEMO_SEED = 7


def record_drive(path: Path, frames: int = 40, seed: int = _DEMO_SEED) -> None:
    lidar = Lidar()
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        points, moving, static = (
            bag.add_connection(topic, kind, typestore=STORE)
            for topic, kind in (("/points", CLOUD), ("/tf", TF), ("/tf_static", TF))
        )
        bag.write(
            static,
            _START_NS,
            serialise(shift("base_link", FRAME, _START_NS, (0, 0, lidar.height_m))),
        )
        for number, (_, scan) in enumerate(drive(seed, frames, lidar)):
            stamp_ns = _START_NS + number * 10**8
            bag.write(
                moving,
                stamp_ns,
                serialise(shift("odom", "base_link", stamp_ns, (SPEED_M_S * number / 10, 0, 0))),
            )
            bag.write(
                points, stamp_ns, serialise(pointcloud2.encode(Cloud(scan.xyz, FRAME, stamp_ns)))
            )


def shift(parent: str, child: str, stamp_ns: int, offset: tuple[float, float, float]) -> Any:
    transform = msg.Transform(msg.Vector3(*offset), msg.Quaternion(0, 0, 0, 1))
    return msg.TFMessage(
        [msg.TransformStamped(msg.Header(time_of(stamp_ns), parent), child, transform)]
    )
