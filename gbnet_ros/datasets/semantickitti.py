"""SemanticKITTI: scans with a class and an instance for every point."""

from functools import cache, partial
from pathlib import Path

import numpy as np

from gbnet_ros.datasets.labelled_sets import Entry, choose_split, without_cloud
from gbnet_ros.datasets.truth import UNLABELLED, Objects, PointLabels, Truth
from gbnet_ros.errors import InputError
from gbnet_ros.io.files import read_cloud
from gbnet_ros.utils.arrays import Ints, Mask

VALIDATION_SEQUENCE = "08"
#: The set's ids behind each of our names. An id listed twice may be either.
IDS = {
    "ground": (40, 44, 48, 49, 60, 72),
    "car": (10, 252, 20, 259),
    "truck": (13, 16, 18, 256, 257, 258, 20, 259),
    "pedestrian": (30, 254),
    "cyclist": (31, 32, 253, 255),
    "pole": (80, 81),
    "vegetation": (70, 71),
    "building": (50, 51, 52),
    "unknown": (11, 15, 99, 20, 259, 51, 52),
}


def scans(root: Path) -> dict[str, list[Path]]:
    """Return the scans of every labelled sequence."""
    found = {
        labels.parent.name: sorted(labels.parent.glob("velodyne/*.bin"))
        for labels in sorted(root.glob("sequences/*/labels"))
    }
    if not found:
        raise InputError(
            f"no labels under {root}: get SemanticKITTI from semantic-kitti.org, and lay it out "
            "as sequences/NN/{velodyne,labels}/"
        )
    return found


def entries(root: Path, split: str | None) -> list[Entry]:
    """A `split` is one sequence, or `val`. Scans follow each other where their numbers do."""
    parts = {
        name: [
            Entry(
                f"{name}/{path.name}",
                partial(read_cloud, path),
                partial(_truth, path),
                _follows(path, before),
            )
            for path, before in zip(paths, [None, *paths], strict=False)
        ]
        + without_cloud(
            {labels.stem for labels in (root / "sequences" / name).glob("labels/[!.]*.label")}
            - {path.stem for path in paths}
        )
        for name, paths in scans(root).items()
    }
    return choose_split(root, parts, VALIDATION_SEQUENCE if split == "val" else split)


def _follows(scan: Path, before: Path | None) -> bool:
    return bool(before and scan.stem.isdecimal() and before.stem == f"{int(scan.stem) - 1:06d}")


def _truth(scan: Path) -> Truth:
    """A point whose id may be either of two of our classes is unlabelled."""
    return Truth(Objects.of(()), PointLabels((UNLABELLED, *IDS), _table()[read_labels(scan)[0]]))


@cache
def _table() -> Ints:
    fits = np.array([np.isin(np.arange(2**16), known) for known in IDS.values()])
    return np.where(fits.sum(0) == 1, fits.argmax(0) + 1, 0)


def read_labels(scan: Path) -> tuple[Ints, Ints]:
    """Return each point's class id and instance id."""
    packed = np.fromfile(scan.parent.parent / "labels" / f"{scan.stem}.label", "<u4")
    return packed & 0xFFFF, packed >> 16


def ground_f1(found: Mask, ids: Ints) -> float:
    """Score a ground mask, without unlabelled points and vegetation, which may be grass."""
    scored = ~np.isin(ids, (0, 1, 70))
    truth = np.isin(ids, IDS["ground"])
    return float(2 * (found & truth).sum() / ((found & scored).sum() + truth.sum()))
