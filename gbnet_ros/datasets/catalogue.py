"""Which data set a folder holds, told by its layout."""

from pathlib import Path

from gbnet_ros.datasets import argoverse, kitti, osd, semantickitti, sunrgbd
from gbnet_ros.datasets.labelled_sets import LabelledSet
from gbnet_ros.errors import InputError

_LAYOUTS = (
    ("KITTI object", "training/label_2/*.txt", "lidar", kitti.object_entries),
    ("KITTI tracking", "training/label_02/*.txt", "lidar", kitti.tracking_entries),
    ("Argoverse 1", f"*/{argoverse.LABELS}/*.json", "lidar", argoverse.entries),
    ("an Argoverse 1 log", f"{argoverse.LABELS}/*.json", "lidar", argoverse.entries),
    ("SemanticKITTI", "sequences/*/labels/*.label", "lidar", semantickitti.entries),
    ("SUN RGB-D", "*_bbox.npy", "rgbd", sunrgbd.entries),
    ("OSD", "test/test*.pcd", "tabletop", osd.entries),
)
KNOWN = ", ".join(f"{name} ({marker})" for name, marker, _, _ in _LAYOUTS)


def open_labelled_set(root: Path, split: str | None = None) -> LabelledSet | None:
    for name, marker, preset, list_entries in _LAYOUTS:
        if root.is_dir() and any(root.glob(marker)):
            labelled = LabelledSet(name, preset, list_entries(root, split))
            if not labelled.count:
                raise InputError(f"{root} has {name} labels but no clouds: download those too")
            return labelled
    return None
