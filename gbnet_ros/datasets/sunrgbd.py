"""SUN RGB-D in VoteNet's prepared form, turned into a level camera's optical frame."""

from functools import partial
from pathlib import Path

import numpy as np

from gbnet_ros.cloud import Cloud, check_size
from gbnet_ros.datasets.labelled_sets import Entry, choose_split, without_cloud
from gbnet_ros.datasets.truth import Coverage, Objects, Truth
from gbnet_ros.geometry.level import Level
from gbnet_ros.utils.arrays import Floats

CLASSES = tuple("bed table sofa chair toilet desk dresser night_stand bookshelf bathtub".split())
#: The files' frame (x right, y forward, z up) is this level's levelled frame.
OPTICAL = Level(np.array([0.0, -1, 0]), 0.0)


def entries(root: Path, split: str | None) -> list[Entry]:
    found = [
        Entry(path.name.removesuffix("_pc.npz"), partial(read_cloud, path), partial(_truth, path))
        for path in sorted(root.glob("*_pc.npz"))
    ]
    labelled = {path.name.removesuffix("_bbox.npy") for path in root.glob("[!.]*_bbox.npy")}
    found += without_cloud(labelled - {entry.source for entry in found})
    return choose_split(root, {root.resolve().name.rpartition("_")[2]: found}, split)


def read_cloud(path: Path) -> Cloud:
    with np.load(path) as arrays:
        points = arrays["pc"]
    check_size(path, len(points))
    return Cloud(
        (points[:, :3] @ OPTICAL.rotation).astype(np.float32), "camera_depth_optical_frame"
    )


def read_boxes(cloud_path: Path) -> Floats:
    """Return [B, 8], with the class last. The files have half sizes, and negated yaw."""
    rows = np.load(cloud_path.with_name(cloud_path.name.replace("_pc.npz", "_bbox.npy")))
    return rows.reshape(-1, 8) * (1, 1, 1, 2, 2, 2, -1, 1)


def _truth(path: Path) -> Truth:
    rows = read_boxes(path)
    objects = Objects.upright((CLASSES[int(c)] for c in rows[:, 7]), rows[:, :7], level=OPTICAL)
    return Truth(objects, coverage=Coverage(classes=CLASSES))
