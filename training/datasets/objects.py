"""Sets of single LiDAR objects, in metres about the sensor, with z up."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from gbnet_ros.geometry.boxes import turn, yaw_matrix
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.inference.cluster_features import cluster_features
from gbnet_ros.utils.arrays import Floats

from .. import objectives
from ..recipe import Recipe
from ..samples import Samples, hold_back, join
from .base import Dataset, locate

_SYDNEY_RECORD = np.dtype(
    {
        "names": ["intensity", "xyz"],
        "formats": ["u1", ("<f4", 3)],
        "offsets": [8, 10],
        "itemsize": 34,
    }
)
_SYDNEY_HEIGHT_M = 2.4


def read_sydney(path: Path, *, intensity: bool = False) -> tuple[str, Floats]:
    """Return an object's class and points, and if asked a fourth column. The files have z down."""
    records = np.fromfile(path, _SYDNEY_RECORD)
    columns = np.column_stack([records["xyz"] * (1, -1, -1), records["intensity"] / 128 - 0.6])
    return path.name.split(".")[0], columns[:, : 3 + intensity].astype(np.float32)


def read_lsood(path: Path) -> tuple[str, Floats]:
    return path.parent.name, np.load(path).astype(np.float32)


def spin(rng: Generator) -> Floats:
    """Draw a matrix that turns about z, and mirrors half of the time."""
    mirror = np.diag([1.0, rng.choice([-1, 1]), 1])
    return yaw_matrix(rng.uniform(-np.pi, np.pi)) @ mirror


def view_objects(objects: Sequence[Floats], points: int, sensor_height_m: float) -> Samples:
    """Show objects that stand on z = 0 around one sensor as the node would show their clusters.

    Columns after x, y and z come along as further channels.
    """
    rows = np.concatenate(objects).astype(np.float32)
    xyz = rows[:, :3].copy()
    ids = np.repeat(np.arange(len(objects), dtype=np.int32), [len(part) for part in objects])
    views = cluster_features(Clusters.group(xyz, xyz[:, 2].copy(), ids, 1), points, sensor_height_m)
    return {"points": np.dstack([views.points, rows[views.picks, 3:]]), "cues": views.cues}


class Sydney(Dataset):
    """The 14 classes of the four official folds: one fold tests, and the other three train."""

    name = "sydney"
    objective = objectives.CLASSIFICATION
    credit = "Sydney Urban Objects (Quadros, Underwood and Douillard 2013); no terms stated."

    def __init__(self, data: Path, recipe: Recipe) -> None:
        super().__init__(data, recipe)
        spec = recipe.data
        source = "acfr.usyd.edu.au/papers/SydneyUrbanObjectsDataset.shtml"
        root = locate(data, "sydney-urban-objects-dataset", "folds/fold0.txt", source)
        folds = [(root / f"folds/fold{fold}.txt").read_text().split() for fold in range(4)]
        files = [name for fold in folds for name in fold]
        names, self._objects = zip(
            *(read_sydney(root / "objects" / name, intensity=spec.intensity) for name in files),
            strict=True,
        )
        classes, self._labels = np.unique(names, return_inverse=True)
        self.contract = Contract(
            task="classify",
            classes=tuple(classes),
            points=spec.points,
            channels=3 + spec.intensity,
            cues=True,
        )
        self._spec = spec
        tested = np.isin(files, folds[spec.fold])
        scans = np.array([name.split(".")[2] for name in files])
        train, validation = hold_back(
            {"rows": np.flatnonzero(~tested)}, scans[~tested], spec.validation_share
        )
        self._rows = train["rows"], validation["rows"], np.flatnonzero(tested)

    def training(self, seed: int, epoch: int) -> Samples:
        rng, rows = np.random.default_rng([seed, epoch]), self._rows[0]
        # There are thirteen times as many pedestrians as trucks.
        weights = np.bincount(self._labels[rows])[self._labels[rows]] ** -0.5
        return self._samples(rng.choice(rows, 4 * len(rows), p=weights / weights.sum()), rng)

    def validation(self) -> Samples:
        return self._samples(self._rows[1])

    def test(self) -> Samples:
        return self._samples(self._rows[2])

    def _samples(self, rows: np.ndarray, rng: Generator | None = None) -> Samples:
        objects = [self._objects[row].copy() for row in rows]
        for points in objects:
            points[:, 2] += _SYDNEY_HEIGHT_M
        if rng is not None:
            objects = [self._augment(points, rng) for points in objects]
        views = join(view_objects([xyz], self._spec.points, _SYDNEY_HEIGHT_M) for xyz in objects)
        return views | {"labels": self._labels[rows]}

    def _augment(self, points: Floats, rng: Generator) -> Floats:
        augment = self._spec.augment
        points = points[
            rng.permutation(len(points))[: max(5, int(len(points) * rng.uniform(0.5, 1.2)))]
        ]
        centre = points[:, :3].mean(0) * (1, 1, 0)
        if rng.random() < augment.one_sided:  # Something hides one end.
            along = turn(points[:, :2], rng.uniform(0, 2 * np.pi))[:, 0]
            points = points[along <= np.quantile(along, rng.uniform(0.6, 1))]
        own = (points[:, :3] - centre) * rng.uniform(1 / augment.scale, augment.scale, 3)
        own[:, :2] = turn(own[:, :2], rng.normal(0, 0.25))
        own += rng.normal(0, augment.jitter, own.shape) + (0, 0, rng.uniform(-1, 1) * augment.shift)
        xyz = (own + centre * rng.uniform(0.8, 1.25)) @ spin(rng).T
        return np.column_stack([xyz, points[:, 3:] + rng.normal(0, 0.05)])
