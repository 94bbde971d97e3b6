"""A simulated drive as a bag, with a driver's clouds, odometry and the truth."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.datasets.truth import Coverage, Objects, Truth
from gbnet_ros.evaluation.messages import truth_messages
from gbnet_ros.io import pointcloud2
from gbnet_ros.io.types import CLOUD, TF, msg, serialise, time_of
from gbnet_ros.outputs.bag_writer import BagWriter

from .lidar import Lidar, Scan, World
from .street import SPEED_M_S, drive

FRAME = "simulated_lidar"
_START_NS = 10**9
DEMO_SEED = 7
_BOXED = ("car", "truck", "pedestrian", "cyclist", "cone")
_MIN_RETURNS = 30


def record_drive(path: Path, frames: int = 40, seed: int = DEMO_SEED, cones: int = 0) -> None:
    lidar = Lidar()
    with closing(BagWriter(path)) as bag:
        mount = shift("base_link", FRAME, _START_NS, (0, 0, lidar.height_m))
        bag.write(_START_NS, {"/tf_static": (TF, serialise(mount))})
        for number, (world, scan) in enumerate(drive(seed, frames, lidar, cones)):
            cloud = Cloud(scan.xyz, FRAME, _START_NS + number * 10**8)
            pose = shift("odom", "base_link", cloud.stamp_ns, (SPEED_M_S * number / 10, 0, 0))
            sensed = {
                "/tf": (TF, serialise(pose)),
                "/points": (CLOUD, serialise(pointcloud2.encode(cloud))),
            }
            bag.write(cloud.stamp_ns, {**sensed, **truth_messages(cloud, _truth(world, scan))})


def _truth(world: World, scan: Scan) -> Truth:
    """Box the road users and cones. Those that few beams meet need not be found."""
    returns = np.bincount(scan.owners, minlength=len(world.things))
    rows = [n for n, thing in enumerate(world.things) if thing.name in _BOXED and returns[n]]
    faint = np.flatnonzero(returns[rows] < _MIN_RETURNS).tolist()
    objects = Objects.upright(
        (world.things[n].name for n in rows), scan.boxes[rows], map(str, rows)
    )
    return Truth(objects, None, Coverage(optional=faint, untracked=faint))


def shift(parent: str, child: str, stamp_ns: int, offset: tuple[float, float, float]) -> Any:
    transform = msg.Transform(msg.Vector3(*offset), msg.Quaternion(0, 0, 0, 1))
    return msg.TFMessage(
        [msg.TransformStamped(msg.Header(time_of(stamp_ns), parent), child, transform)]
    )
