"""Street scans whose points carry what is known of them, from each source in one form."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gbnet_ros.datasets import pandaset, semantickitti
from gbnet_ros.datasets.kitti import KittiFrame
from gbnet_ros.geometry.boxes import contains
from gbnet_ros.io.files import read_bin
from gbnet_ros.utils.arrays import Floats, Ints, Mask

from ..simulation.lidar import Scan, World

BOXED = ("car", "truck", "pedestrian", "cyclist")
SCENERY = ("pole", "vegetation", "building", "unknown")
CLASSES = BOXED + SCENERY
_KITTI_MARGIN_M = 0.15  # KITTI's boxes are tight, and leave out mirrors and limbs.
# PandaSet's names for what we box. What may be either of two things, or ridden, is left unlabelled.
_PANDASET = {
    "car": ("Car", "Pickup Truck"),
    "truck": ("Medium-sized Truck", "Semi-truck", "Bus"),
    "pedestrian": ("Pedestrian", "Pedestrian with Object"),
}
_PANDASET_SCENERY_IDS = (*range(1, 13), *range(34, 43))
_PANDASET_SLACK_M = (0.2, 0.2, 0.05)  # Its boxes hold mirrors and limbs, and KITTI's do not.
_SNOW_IDS = (110, 111)  # of WADS


@dataclass(frozen=True)
class LabelledScan:
    """Each point has an owner: an object, or a class of scenery."""

    xyz: Floats  # [N, 3]
    owners: Ints  # [N]
    allowed: Mask  # [owners, classes]: what each may be; no class where nothing is known
    boxes: Floats  # [owners, 7], NaN where there is none


def one_of(names: Iterable[str]) -> Mask:
    return np.isin(CLASSES, list(names))


def from_kitti(frame: KittiFrame) -> LabelledScan:
    """KITTI boxes only road users, so all else in its labelled view is some kind of scenery."""
    xyz = read_bin(frame.path)
    owners = frame.view.labels_points(xyz).astype(np.int32)
    for number, box in enumerate(frame.boxes):
        owners[contains(box[None], xyz, margin_m=_KITTI_MARGIN_M)[0]] = 2 + number
    allowed = np.array([one_of([]), one_of(SCENERY), *(one_of([c]) for c in frame.classes)])
    return LabelledScan(xyz, owners, allowed, np.vstack([np.full((2, 7), np.nan), frame.boxes]))


def from_semantickitti(path: Path) -> LabelledScan:
    ids, instances = semantickitti.read_labels(path)
    pairs, owners = np.unique(instances << 16 | ids, return_inverse=True)
    names = [
        [n for n, known in semantickitti.IDS.items() if pair & 0xFFFF in known]
        + ["unknown"] * (pair & 0xFFFF in _SNOW_IDS)
        for pair in pairs
    ]
    allowed = np.array([one_of(["unknown"] if name == ["ground"] else name) for name in names])
    return LabelledScan(read_bin(path), owners, allowed, np.full((len(pairs), 7), np.nan))


def from_pandaset(path: Path) -> LabelledScan:
    """Read `velodyne/NAME.bin`, with `labels/NAME.label` and `boxes/NAME.json` beside it."""
    (xyz, ids), root = pandaset.read_scan(path), path.parent.parent
    owners, allowed = np.isin(ids, _PANDASET_SCENERY_IDS).astype(np.int32), [[], list(SCENERY)]
    rest, boxes = np.flatnonzero(owners == 0), [[np.nan] * 7] * 2
    for entry in json.loads((root / "boxes" / f"{path.stem}.json").read_bytes()):
        if names := [ours for ours, theirs in _PANDASET.items() if entry["name"] in theirs]:
            box = np.subtract(entry["box"], (*pandaset.SENSOR_M, 0, 0, 0, 0))
            owners[rest[contains(box[None], xyz[rest], 0.05)[0]]] = len(boxes)
            allowed.append(names)
            boxes.append(box - (0, 0, 0, *_PANDASET_SLACK_M, 0))
    return LabelledScan(xyz, owners, np.array([one_of(n) for n in allowed]), np.array(boxes))


def from_simulation(world: World, scan: Scan) -> LabelledScan:
    names = np.array(
        ["unknown" if thing.name == "ground" else thing.name for thing in world.things]
    )
    return LabelledScan(scan.xyz, scan.owners, names[:, None] == np.array(CLASSES), scan.boxes)
