"""The KITTI object and tracking sets, with their boxes moved into the LiDAR's frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gbnet_ros.arrays import Floats, Ints, Mask
from gbnet_ros.errors import InputError
from gbnet_ros.evaluation.detection import Comparison
from gbnet_ros.geometry.boxes import corners
from gbnet_ros.result import Result

_CLASSES = {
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
_IMAGE_PX = (1242, 375)
_MIN_HEIGHT_PX = 25


@dataclass(frozen=True)
class KittiFrame:
    """One scan and its labels. Only what the left colour camera sees is labelled."""

    path: Path
    boxes: Floats  # [B, 7]
    classes: list[str]
    track_ids: Ints  # [B]; the row number in the object set
    moderate: Mask  # [B]: easy or moderate, by KITTI's rules
    trackable: Mask  # [B]: counted by the tracking benchmark, which takes largely hidden ones too
    dont_care_px: Floats  # [D, 4]: left, top, right, bottom
    projection: Floats  # [3, 4], from the LiDAR's frame to pixels

    def compare(self, result: Result, name: str) -> Comparison:
        """Set one class of a result beside the truth."""
        ours = np.array([found.name == name for found in result.objects], bool)
        theirs = np.array([known == name for known in self.classes], bool)
        boxes, scores = (
            result.boxes()[ours],
            np.array([found.score for found in result.objects])[ours],
        )
        ids = np.array([found.id for found in result.objects])[ours]
        return Comparison(
            boxes,
            scores,
            ids,
            self.labelled_places(boxes),
            self.boxes[theirs],
            self.track_ids[theirs],
            self.moderate[theirs],
            self.trackable[theirs],
        )

    def labelled_points(self, points: Floats) -> Mask:
        """Tell which points [N, 3] lie where any object would have been labelled."""
        pixels, seen = self._project(points)
        left_top, right_bottom = self.dont_care_px[:, None, :2], self.dont_care_px[:, None, 2:]
        return seen & ~((pixels >= left_top) & (pixels <= right_bottom)).all(-1).any(0)

    def labelled_places(self, boxes: Floats) -> Mask:
        """Tell which boxes are in view, 25 pixels tall, and at most half in a DontCare region."""
        pixels, _ = self._project(corners(boxes))
        low, high = (np.clip(p, 0, _IMAGE_PX) for p in (pixels.min(1), pixels.max(1)))
        regions = self.dont_care_px[:, None]
        shared = np.minimum(high, regions[..., 2:]) - np.maximum(low, regions[..., :2])
        covered = (shared.clip(0).prod(-1) > 0.5 * (high - low).prod(-1)).any(0)
        tall = (high - low)[:, 1] >= _MIN_HEIGHT_PX
        return np.asarray(self._project(boxes[:, :3])[1] & tall & ~covered)

    def _project(self, points: Floats) -> tuple[Floats, Mask]:
        image = points @ self.projection[:, :3].T + self.projection[:, 3]
        pixels = image[..., :2] / np.maximum(image[..., 2:], 0.1)
        return pixels, (image[..., 2] > 0.1) & ((pixels >= 0) & (pixels <= _IMAGE_PX)).all(-1)


def object_frames(root: Path, split: str) -> Iterator[KittiFrame]:
    """Yield the frames that `ImageSets/<split>.txt` lists."""
    listing = root / "ImageSets" / f"{split}.txt"
    if not listing.is_file():
        raise InputError(
            f"{listing} is missing: get KITTI 3D objects from cvlibs.net/datasets/kitti, and lay "
            f"out {root} as ImageSets/{{train,val}}.txt and training/{{velodyne,calib,label_2}}/"
        )
    for name in listing.read_text().split():
        rows = _rows(root / "training/label_2" / f"{name}.txt")
        yield _frame(
            root / "training/velodyne" / f"{name}.bin",
            root / "training/calib" / f"{name}.txt",
            [[str(number), *row] for number, row in enumerate(rows)],
        )


def tracking_sequences(root: Path) -> dict[str, list[KittiFrame]]:
    """Return every labelled sequence, with its frames in order, 0.1 s apart."""
    sequences = {}
    for labels in sorted(root.glob("training/label_02/*.txt")):
        rows = _rows(labels)
        sequences[labels.stem] = [
            _frame(
                scan,
                root / "training/calib" / labels.name,
                [row[1:] for row in rows if int(row[0]) == int(scan.stem)],
            )
            for scan in sorted((root / "training/velodyne" / labels.stem).glob("*.bin"))
        ]
    if not sequences:
        raise InputError(
            f"no labels under {root}: get KITTI tracking from cvlibs.net/datasets/kitti, and lay "
            "it out as training/{velodyne,calib,label_02}/"
        )
    return sequences


def _rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines() if line.strip()]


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
    return KittiFrame(
        path=scan,
        boxes=np.column_stack(
            [centres, length, width, height, np.arctan2(ahead[:, 1], ahead[:, 0])]
        ),
        classes=[_CLASSES[row[1]] for row in objects],
        track_ids=np.array([row[0] for row in objects], int),
        moderate=(bottom - top >= _MIN_HEIGHT_PX) & (occluded <= 1) & (truncated <= 0.3),
        trackable=(bottom - top >= _MIN_HEIGHT_PX) & (occluded <= 2) & (truncated == 0),
        dont_care_px=np.array([r[5:9] for r in rows if r[1] == "DontCare"], float).reshape(-1, 4),
        projection=matrices["P2"] @ to_camera,
    )
