"""Street figures that `gbnet eval` alone does not give: accuracy.py DATA [KEY=VALUE...]."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.datasets import semantickitti
from gbnet_ros.datasets.catalogue import open_labelled_set
from gbnet_ros.datasets.truth import Truth
from gbnet_ros.evaluation.inputs import answer_of
from gbnet_ros.evaluation.scoreboard import Scoreboard
from gbnet_ros.io.files import read_cloud
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.utils.arrays import Floats
from gbnet_ros.utils.settings import parse_assignments

SAME_CAR_M = 1.0  # Centres of different cars are over a car's width apart.
POSES = {
    "tilted 20 degrees": (0, 20, 0),
    "upside down": (180, 0, 0),
    "turned 130 degrees": (0, 0, 130),
}


def score(pipeline: Pipeline, frames: Iterable[tuple[Cloud, Truth]]) -> dict[str, Any]:
    """Return the report for frames that are each taken alone."""
    board = Scoreboard(pipeline.legend.labels)
    for cloud, truth in frames:
        pipeline.reset()
        board.add(answer_of(pipeline.process(cloud), ""), truth)
    return board.figures()


def frames_of(root: Path, split: str | None = None) -> list[tuple[Cloud, Truth]]:
    labelled = open_labelled_set(root, split)
    assert labelled is not None, f"no data set at {root}"
    return [(frame.cloud(), frame.truth()) for frame in labelled.frames()]


def beams(xyz: Floats) -> Floats:
    """Number a KITTI scan's beams. Its points come beam by beam, each beginning straight ahead."""
    bearing = np.arctan2(xyz[:, 1], xyz[:, 0])
    return np.append(
        0, np.cumsum((bearing[:-1] < 0) & (bearing[1:] >= 0) & (np.diff(bearing) < np.pi))
    )


def fewer_beams(pipeline: Pipeline, data: Path) -> dict[str, float]:
    """Car AP on KITTI's validation frames, as the mean over the choices of beams to keep."""
    frames, figures = frames_of(data / "kitti", "val"), {}
    for every in (1, 2, 4):
        thinned = (
            [(replace(c, xyz=c.xyz[beams(c.xyz) % every == first]), truth) for c, truth in frames]
            for first in range(every)
        )
        precisions = [score(pipeline, own)["ap_bev"]["car"] for own in thinned]
        figures[f"{64 // every} beams"] = float(np.mean(precisions))
    return figures


def validation_scans(data: Path) -> list[Path]:
    return semantickitti.scans(data / "semantickitti")[semantickitti.VALIDATION_SEQUENCE]


def cars(pipeline: Pipeline, xyz: Floats) -> Floats:
    pipeline.reset()
    return np.reshape(
        [o.center for o in pipeline.process(Cloud(xyz)).objects if o.name == "car"], (-1, 3)
    )


def mounts(pipeline: Pipeline, data: Path) -> dict[str, float]:
    """The share of a scan's cars that are found again, within 1 m, when it is rotated."""
    scans = [read_cloud(path).xyz for path in validation_scans(data)]
    upright, figures = [cars(pipeline, xyz) for xyz in scans], {}
    for name, angles in POSES.items():
        matrix = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        gaps = [
            np.linalg.norm(before[:, None] - cars(pipeline, xyz @ matrix.T) @ matrix, axis=-1).min(
                1, initial=np.inf
            )
            for before, xyz in zip(upright, scans, strict=True)
        ]
        figures[name] = float(np.mean(np.concatenate(gaps) < SAME_CAR_M))
    return figures


def untracked(pipeline: Pipeline, data: Path) -> dict[str, float]:
    return score(pipeline, frames_of(data / "kitti_tracking"))["ap_bev"]


def main() -> None:
    pipeline = Pipeline(load_config(overrides=parse_assignments(sys.argv[2:])))
    parts: tuple[Callable[[Pipeline, Path], dict[str, float]], ...] = (
        fewer_beams,
        mounts,
        untracked,
    )
    for part in parts:
        print(part.__name__)
        for name, value in part(pipeline, Path(sys.argv[1])).items():
            print(f"  {name:28}{value:.3f}")


if __name__ == "__main__":
    main()
