"""The KITTI object and tracking sets, with their boxes moved into the LiDAR's frame."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from gbnet_ros.datasets.labelled_sets import Entry, choose_split, without_cloud
from gbnet_ros.datasets.truth import CameraView, Coverage, KittiLabels, KittiObject, Objects, Truth
from gbnet_ros.errors import InputError
from gbnet_ros.io.files import read_cloud
from gbnet_ros.utils.arrays import Floats, Mask

CLASSES = {
    "Car": "car",
    "Van": "car",
    "Truck": "truck",
    "Tram": "truck",
    "Pedestrian": "pedestrian",
    "Person_sitting": "pedestrian",
    "Person": "pedestrian",
    "Cyclist": "cyclist",
    "Misc": "unknown",
}
_IMAGE_PX = (1242, 375)  # The usual size; other recording days differ by under 2%.
# The object benchmark's limits for "moderate", and the tracking benchmark's on occlusion.
_MIN_HEIGHT_PX, _MAX_OCCLUSION, _MAX_TRUNCATION = 25, 1, 0.3
_MAX_TRACKED_OCCLUSION = 2


@dataclass(frozen=True)
class KittiFrame:
    """One scan and its labels. Only what the left colour camera sees is labelled."""

    path: Path
    boxes: Floats  # [B, 7]
    classes: list[str]
    track_ids: list[str]  # empty in the object set
    moderate: Mask  # [B]: easy or moderate, by KITTI's rules
    trackable: Mask  # [B]: counted by the tracking benchmark, which takes largely hidden ones too
    view: CameraView
    labels: KittiLabels | None = None  # in the object set, whose benchmark we can score

    def truth(self) -> Truth:
        coverage = Coverage(
            classes=("car", "truck", "pedestrian", "cyclist"),
            view=self.view,
            optional=np.flatnonzero(~self.moderate).tolist(),
            untracked=np.flatnonzero(~self.trackable).tolist(),
            kitti=self.labels,
        )
        return Truth(Objects.upright(self.classes, self.boxes, self.track_ids), None, coverage)


def object_frames(root: Path, split: str) -> Iterator[KittiFrame]:
    """Yield the frames that `ImageSets/<split>.txt` lists."""
    listing = root / "ImageSets" / f"{split}.txt"
    if not listing.is_file():
        raise InputError(
            f"{listing} is missing: get KITTI 3D objects from cvlibs.net/datasets/kitti, and lay "
            f"out {root} as ImageSets/{{train,val}}.txt and training/{{velodyne,calib,label_2}}/"
        )
    for (name,) in _rows(listing):
        yield _object_frame(root, name)


def object_entries(root: Path, split: str | None) -> list[Entry]:
    """With no `split`, every labelled frame."""

    def entry(name: str) -> Entry:
        scan = root / "training/velodyne" / f"{name}.bin"
        return Entry(
            scan.name, partial(read_cloud, scan), lambda: _object_frame(root, name).truth()
        )

    if split is None:
        return [entry(path.stem) for path in sorted(root.glob("training/label_2/*.txt"))]
    parts = {
        p.stem: [entry(row[0]) for row in _rows(p)] for p in sorted(root.glob("ImageSets/*.txt"))
    }
    return choose_split(root, parts, split)


def tracking_entries(root: Path, split: str | None) -> list[Entry]:
    """A `split` is one sequence."""
    rows_of = lru_cache(1)(_rows)

    def truth(labels: Path, scan: Path) -> Truth:
        rows = [
            [f"{labels.stem}/{row[1]}", *row[2:]]
            for row in rows_of(labels)
            if int(row[0]) == int(scan.stem)
        ]
        return replace(
            _frame(scan, root / "training/calib" / labels.name, rows), labels=None
        ).truth()

    def sequence(labels: Path) -> list[Entry]:
        scans = sorted((root / "training/velodyne" / labels.stem).glob("*.bin"))
        absent = {row[0].zfill(6) for row in rows_of(labels)} - {scan.stem for scan in scans}
        return [
            Entry(
                f"{labels.stem}/{scan.name}",
                partial(read_cloud, scan),
                partial(truth, labels, scan),
                n > 0,
            )
            for n, scan in enumerate(scans)
        ] + without_cloud(absent)

    parts = {path.stem: sequence(path) for path in sorted(root.glob("training/label_02/*.txt"))}
    return choose_split(root, parts, split)


def _object_frame(root: Path, name: str) -> KittiFrame:
    rows = [["", *row] for row in _rows(root / "training/label_2" / f"{name}.txt")]
    return _frame(
        root / "training/velodyne" / f"{name}.bin", root / "training/calib" / f"{name}.txt", rows
    )


def _rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def _frame(scan: Path, calibration: Path, rows: list[list[str]]) -> KittiFrame:
    matrices = {
        key.rstrip(":"): np.array(values, float).reshape(3, -1)
        for key, *values in _rows(calibration)
    }
    # The tracking set spells two of the keys differently.
    rectify = next(matrices[key] for key in ("R0_rect", "R_rect") if key in matrices)
    mount = next(matrices[key] for key in ("Tr_velo_to_cam", "Tr_velo_cam") if key in matrices)
    to_camera = np.vstack([rectify @ mount, [0, 0, 0, 1]])
    to_lidar = np.linalg.inv(to_camera)

    objects = [row for row in rows if row[1] != "DontCare"]
    values = np.array([row[2:16] for row in objects], float).reshape(-1, 14)
    truncated, occluded, _, _, top, _, bottom, height, width, length, x, y, z, angle = values.T
    centres = np.column_stack([x, y - height / 2, z]) @ to_lidar[:3, :3].T + to_lidar[:3, 3]
    ahead = np.column_stack([np.cos(angle), 0 * angle, -np.sin(angle)]) @ to_lidar[:3, :3].T
    camera_boxes = np.column_stack([x, z, height / 2 - y, length, width, height, -angle]).tolist()
    labels = [
        KittiObject(
            label=row[1],
            truncation=truncated[n],
            occlusion=occluded[n],
            height_px=bottom[n] - top[n],
            box=camera_boxes[n],
        )
        for n, row in enumerate(objects)
    ]
    tall = bottom - top >= _MIN_HEIGHT_PX
    return KittiFrame(
        path=scan,
        boxes=np.column_stack(
            [centres, length, width, height, np.arctan2(ahead[:, 1], ahead[:, 0])]
        ),
        classes=[CLASSES.get(row[1], row[1]) for row in objects],
        track_ids=[row[0] for row in objects],
        moderate=tall & (occluded <= _MAX_OCCLUSION) & (truncated <= _MAX_TRUNCATION),
        trackable=tall & (occluded <= _MAX_TRACKED_OCCLUSION) & (truncated == 0),
        view=CameraView(
            projection=(matrices["P2"] @ to_camera).ravel().tolist(),
            image_px=_IMAGE_PX,
            min_height_px=_MIN_HEIGHT_PX,
            dont_care_px=[row[5:9] for row in rows if row[1] == "DontCare"],
        ),
        labels=KittiLabels(to_camera=to_camera[:3].ravel().tolist(), objects=labels),
    )
