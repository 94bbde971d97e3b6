"""Objects cut from KITTI's scans with their boxes, as in OpenPCDet's ground-truth database."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gbnet_ros.datasets import kitti
from gbnet_ros.geometry.boxes import turn, yaw_matrix
from gbnet_ros.io.files import read_bin
from gbnet_ros.result import UNKNOWN
from gbnet_ros.utils.arrays import Floats

_CLASSES = {theirs: ours for theirs, ours in kitti.CLASSES.items() if ours != UNKNOWN}
_GROUND_M = 0.06  # Returns this low in a box are of the road that it stood on.
_MIN_POINTS = 6
# Few individuals are seen many times each, so each is stretched, and turned a little.
_STRETCH = (0.9, 1.1)
_VEHICLE_STRETCH = ((0.94, 0.96, 0.93), (1.16, 1.14, 1.12))  # Other countries' cars are larger.
_SMALLER, _SMALLER_SHARE = (0.62, 0.95), 0.15  # KITTI's training drives have hardly a child.
_TURN_SIGMA = 0.12


class CutObject(NamedTuple):
    name: str
    drive: str
    xyz: Floats  # [N, 3], from the bottom centre of its box, along its scan's axes
    box: Floats  # [7], where it stood in its scan

    def varied(self, rng: Generator) -> "CutObject":
        """Return it mirrored or not, stretched along its own axes, and slightly turned."""
        box, mirror = self.box.copy(), rng.choice([-1, 1])
        low, high = np.array(_VEHICLE_STRETCH if self.name in ("car", "truck") else _STRETCH)
        stretch = rng.uniform(low, high, (3,))
        if self.name == "pedestrian" and rng.random() < _SMALLER_SHARE:
            stretch *= rng.uniform(*_SMALLER)
        own = self.xyz @ yaw_matrix(box[6]) * stretch * (1, mirror, 1)
        box[1], box[6] = mirror * box[1], mirror * box[6] + rng.normal(0, _TURN_SIGMA)
        box[3:6] *= stretch
        return self._replace(xyz=np.column_stack([turn(own[:, :2], box[6]), own[:, 2]]), box=box)


def cut_objects(data: Path, split: str) -> list[CutObject]:
    """Read the road users of `train` or `val`, from `objects.csv` and `gt_database/`."""
    root = data / "kitti_objects"
    found = []
    for row in csv.DictReader((root / "objects.csv").read_text("utf-8-sig").splitlines()):
        if row["split"] == split and row["class"] in _CLASSES:
            xyz = read_bin(root / "gt_database" / row["file"])
            box = np.array([row[key] for key in ("x", "y", "z_bottom", *"lwh", "yaw")], float)
            box[2] += box[5] / 2
            if len(xyz := xyz[xyz[:, 2] > _GROUND_M]) >= _MIN_POINTS:
                found.append(CutObject(_CLASSES[row["class"]], row["drive"], xyz, box))
    return found
