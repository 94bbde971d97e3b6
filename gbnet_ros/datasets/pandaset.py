"""PandaSet's 64-beam scans with point labels, for training. docs/point_labels.md has the layout."""

from pathlib import Path

import numpy as np

from gbnet_ros.io.files import read_bin
from gbnet_ros.utils.arrays import Floats, Ints

SENSOR_M = np.array([0, 0, 1.75], np.float32)  # the roof LiDAR, over the vehicle frame's origin
#: The set's ids behind each of our names. An id listed twice may be either: 42 is all street
#: furniture, poles and fences among it, and a two-wheeler's id covers its rider.
IDS = {
    "ground": (6, 7, 8, 9, 10, 11, 12),
    "car": (13, 14, 20, 22),
    "truck": (14, 15, 16, 17, 19, 20, 22, 23, 27, 28, 29),
    "pedestrian": (30, 31),
    "cyclist": (18, 21, 24, 25, 26),
    "pole": (36, 42),
    "vegetation": (5,),
    "building": (41, 42),
    "unknown": (17, 18, 19, 21, 24, 25, 26, 34, 35, 37, 38, 39, 40, 42),
}


def scans(root: Path) -> dict[str, list[Path]]:
    """Return the scans of each drive; none if the set is absent."""
    drives: dict[str, list[Path]] = {}
    for path in sorted(root.glob("velodyne/*.bin")):
        drives.setdefault(path.stem.partition("_")[0], []).append(path)
    return drives


def read_scan(path: Path) -> tuple[Floats, Ints]:
    """Return the points [N, 3] about the sensor, and their ids."""
    ids = np.fromfile(path.parent.parent / "labels" / f"{path.stem}.label", "<u4")
    return read_bin(path) - SENSOR_M, ids
