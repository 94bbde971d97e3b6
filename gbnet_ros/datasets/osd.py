"""The Object Segmentation Database: tabletop scenes, with an object for every point."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pypcd4.pypcd4 import PointCloud

from gbnet_ros.cloud import Cloud
from gbnet_ros.datasets.labelled_sets import Entry, choose_split
from gbnet_ros.datasets.truth import UNLABELLED, Objects, PointLabels, Truth
from gbnet_ros.io.bags import natural
from gbnet_ros.io.files import read_cloud
from gbnet_ros.result import UNKNOWN


def entries(root: Path, split: str | None) -> list[Entry]:
    parts = {
        name: [
            Entry(path.name, partial(_cloud, path), partial(_truth, path))
            for path in sorted((root / name).glob("*.pcd"), key=natural)
        ]
        for name in ("learn", "test")
    }
    return choose_split(root, parts, split)


def _cloud(path: Path) -> Cloud:
    return replace(read_cloud(path), frame_id="camera_depth_optical_frame")


def _truth(path: Path) -> Truth:
    """Labels 1 to 9 are the table, and each further ten an object."""
    labels = PointCloud.from_path(path).pc_data["label"].astype(np.uint32)
    points = PointLabels(
        (UNLABELLED, "ground", UNKNOWN), np.digitize(labels, (1, 10)), labels // 10
    )
    return Truth(Objects.of(()), points)
