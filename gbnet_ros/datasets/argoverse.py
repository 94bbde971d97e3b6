"""Argoverse 1's tracking logs: sweeps and boxes in the vehicle's frame, and its poses in a city."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gbnet_ros.cloud import Cloud
from gbnet_ros.datasets.labelled_sets import BASE_FRAME, Entry, choose_split, without_cloud
from gbnet_ros.datasets.truth import UNLABELLED, Coverage, Objects, Truth
from gbnet_ros.errors import InputError
from gbnet_ros.io.files import read_cloud
from gbnet_ros.result import UNKNOWN
from gbnet_ros.utils.arrays import Floats

LABELS = "per_sweep_annotations_amodal"
_CLASSES = {
    **dict.fromkeys(("VEHICLE", "EMERGENCY_VEHICLE"), "car"),
    **dict.fromkeys(("LARGE_VEHICLE", "BUS", "SCHOOL_BUS", "TRAILER"), "truck"),
    "PEDESTRIAN": "pedestrian",
    **dict.fromkeys(("BICYCLIST", "MOTORCYCLIST"), "cyclist"),
    # These may or may not have a rider.
    **dict.fromkeys(("BICYCLE", "MOPED", "MOTORCYCLE"), UNLABELLED),
}
_REQUIRED_WITHIN_M = 50  # further boxes are labelled too, but hold few returns or none
_SPAN_NS = 25 * 10**7  # a velocity is measured between the labels two sweeps before and after
# The boxes of parked cars wander by metres, at times at several m/s. So a track that never goes
# this many of its own lengths has no known velocity wherever its box moves.
_DRIFT_LENGTHS, _DRIFT_M_S = 2, 0.3


def entries(root: Path, split: str | None) -> list[Entry]:
    """`root` is a log or a folder of logs, and a `split` is one log."""
    folders = sorted([*root.glob(LABELS), *root.glob(f"*/{LABELS}")])
    return choose_split(root, {f.parent.name: _Log(f.parent).entries() for f in folders}, split)


class _Log:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stamps = _stamps(folder / LABELS, "tracked_object_labels_*.json")

    def entries(self) -> list[Entry]:
        swept = set(_stamps(self._folder / "lidar", "PC_*.ply"))
        stamps = [stamp for stamp in self._stamps if stamp in swept]
        return [
            Entry(
                f"{self._folder.name}/PC_{stamp}.ply",
                partial(self._cloud, stamp),
                partial(self._truth, stamp),
                follows=n > 0,
                step_ns=stamp - stamps[n - 1],
                pose=partial(self._pose, stamp),
            )
            for n, stamp in enumerate(stamps)
        ] + without_cloud(str(stamp) for stamp in self._stamps if stamp not in swept)

    def _cloud(self, stamp: int) -> Cloud:
        return replace(read_cloud(self._folder / f"lidar/PC_{stamp}.ply"), frame_id=BASE_FRAME)

    def _pose(self, stamp: int) -> Floats:
        given = json.loads((self._folder / f"poses/city_SE3_egovehicle_{stamp}.json").read_bytes())
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_quat(np.roll(given["rotation"], -1)).as_matrix()  # w first
        matrix[:3, 3] = given["translation"]
        return matrix

    def _labels(self, stamp: int) -> dict[str, Any]:
        path = self._folder / LABELS / f"tracked_object_labels_{stamp}.json"
        return {label["track_label_uuid"]: label for label in json.loads(path.read_bytes())}

    def _truth(self, stamp: int) -> Truth:
        labels, to_city = self._labels(stamp), self._pose(stamp)
        poses = np.reshape([_box(label) for label in labels.values()], (-1, 10))
        names = tuple(_CLASSES.get(label["label_class"], UNKNOWN) for label in labels.values())
        far = np.flatnonzero(np.hypot(poses[:, 0], poses[:, 1]) > _REQUIRED_WITHIN_M).tolist()
        coverage = Coverage(
            classes=("car", "truck", "pedestrian", "cyclist"),
            optional=far,
            untracked=far,
            velocities=[self._velocity(label, stamp, to_city) for label in labels.values()],
        )
        return Truth(Objects(names, np.ones(len(names)), tuple(labels), poses), None, coverage)

    @cached_property
    def _paths(self) -> dict[str, dict[int, Floats]]:
        """Where each track is in the city, at each stamp."""
        paths: dict[str, dict[int, Floats]] = defaultdict(dict)
        for stamp in self._stamps:
            to_city = self._pose(stamp)[:3]
            for track, label in self._labels(stamp).items():
                paths[track][stamp] = to_city @ (*_box(label)[:3], 1)
        return paths

    def _velocity(self, label: dict[str, Any], stamp: int, to_city: Floats) -> list[float] | None:
        """Return a box's velocity over the ground, in the vehicle's axes, if it can be trusted."""
        path = self._paths[label["track_label_uuid"]]
        first, *_, last = sorted(2 * [other for other in path if abs(other - stamp) < _SPAN_NS])
        if first == last:
            return None
        velocity = (path[last] - path[first]) / (last - first) * 1e9
        travel_m = np.linalg.norm(np.ptp(list(path.values()), axis=0))
        if travel_m < _DRIFT_LENGTHS * label["length"] and np.linalg.norm(velocity) > _DRIFT_M_S:
            return None
        return list((velocity @ to_city[:3, :3]).round(3).tolist())


def _box(label: dict[str, Any]) -> list[float]:
    return [
        *(label["center"][axis] for axis in "xyz"),
        *(label[side] for side in ("length", "width", "height")),
        *(label["rotation"][axis] for axis in "xyzw"),
    ]


def _stamps(folder: Path, pattern: str) -> list[int]:
    stamps = {path: path.stem.rpartition("_")[2] for path in folder.glob(pattern)}
    for path, stamp in stamps.items():
        if not stamp.isdecimal():
            raise InputError(f"{path} is not named for a timestamp: move it out of the data set")
    return sorted(map(int, stamps.values()))
