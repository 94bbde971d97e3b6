"""Sets of single LiDAR objects, in metres about the sensor, with z up."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from gbnet_ros.arrays import Floats
from gbnet_ros.geometry.boxes import turn
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.views import view_clusters
from gbnet_ros.inference.bundle import Contract

from ..recipe import Data
from .base import Samples, join, locate
from .shapes import hold_back

_SYDNEY_RECORD = np.dtype(
    {"names": ["xyz"], "formats": [("<f4", 3)], "offsets": [10], "itemsize": 34}
)
_SYDNEY_HEIGHT_M = 2.4


def read_sydney(path: Path) -> tuple[str, Floats]:
    """Return an object's class and points. The files have z down."""
    return path.name.split(".")[0], np.fromfile(path, _SYDNEY_RECORD)["xyz"] * np.array(
        [1, -1, -1], np.float32
    )


def read_lsood(path: Path) -> tuple[str, Floats]:
    return path.parent.name, np.load(path).astype(np.float32)


def spin(rng: Generator) -> Floats:
    """Draw a matrix that turns about z, and mirrors half of the time."""
    matrix = np.eye(3)
    matrix[:2, :2] = turn(np.diag([1.0, rng.choice([-1, 1])]), rng.uniform(-np.pi, np.pi)).T
    return matrix


def view_objects(objects: Sequence[Floats], points: int, sensor_height_m: float) -> Samples:
    """Show objects that stand on z = 0 around one sensor as the node would show their clusters."""
    xyz = np.concatenate(objects).astype(np.float32)
    ids = np.repeat(np.arange(len(objects), dtype=np.int32), [len(part) for part in objects])
    views = view_clusters(Clusters.group(xyz, xyz[:, 2].copy(), ids, 1), points, sensor_height_m)
    return {"points": views.points, "cues": views.cues}


class Sydney:
    """The 14 classes of the four official folds: one fold tests, and the other three train."""

    credit = "Sydney Urban Objects (Quadros, Underwood and Douillard 2013); no terms stated."

    def __init__(self, data: Path, spec: Data) -> None:
        source = "acfr.usyd.edu.au/papers/SydneyUrbanObjectsDataset.shtml"
        root = locate(data, "sydney-urban-objects-dataset", "folds/fold0.txt", source)
        folds = [(root / f"folds/fold{fold}.txt").read_text().split() for fold in range(4)]
        files = [name for fold in folds for name in fold]
        names, self._objects = zip(
            *(read_sydney(root / "objects" / name) for name in files), strict=True
        )
        classes, self._labels = np.unique(names, return_inverse=True)
        self.contract = Contract(
            task="classify", classes=tuple(classes), points=spec.points, cues=True
        )
        self._spec = spec
        tested = np.isin(files, folds[spec.fold])
        scans = np.array([name.split(".")[2] for name in files])
        train, validation = hold_back(
            {"rows": np.flatnonzero(~tested)}, scans[~tested], spec.validation_share
        )
        self._rows = train["rows"], validation["rows"], np.flatnonzero(tested)

    def training(self, seed: int, epoch: int) -> Samples:
        return self._samples(np.tile(self._rows[0], 4), np.random.default_rng([seed, epoch]))

    def validation(self) -> Samples:
        return self._samples(self._rows[1])

    def test(self) -> Samples:
        return self._samples(self._rows[2])

    def _samples(self, rows: np.ndarray, rng: Generator | None = None) -> Samples:
        objects = [self._objects[row] + (0, 0, _SYDNEY_HEIGHT_M) for row in rows]
        if rng is not None:
            objects = [self._vary(xyz, rng) for xyz in objects]
        views = join(view_objects([xyz], self._spec.points, _SYDNEY_HEIGHT_M) for xyz in objects)
        return views | {"labels": self._labels[rows]}

    def _vary(self, xyz: Floats, rng: Generator) -> Floats:
        augment = self._spec.augment
        xyz = xyz[rng.permutation(len(xyz))[: max(5, int(len(xyz) * rng.uniform(0.5, 1.2)))]]
        centre = xyz.mean(0) * (1, 1, 0)
        if rng.random() < augment.one_sided:  # Something hides one end.
            along = turn(xyz[:, :2], rng.uniform(0, 2 * np.pi))[:, 0]
            xyz = xyz[along <= np.quantile(along, rng.uniform(0.6, 1))]
        own = (xyz - centre) * rng.uniform(1 / augment.scale, augment.scale, 3)
        own[:, :2] = turn(own[:, :2], rng.normal(0, 0.25))
        own += rng.normal(0, augment.jitter, own.shape) + (0, 0, rng.uniform(-1, 1) * augment.shift)
        return np.asarray((own + centre * rng.uniform(0.8, 1.25)) @ spin(rng).T)
