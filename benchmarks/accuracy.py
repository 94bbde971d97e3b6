"""Figures on KITTI and SemanticKITTI: accuracy.py DATA [KEY=VALUE...]."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gbnet_ros.arrays import Floats
from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config, parse_assignments
from gbnet_ros.evaluation import kitti, semantickitti
from gbnet_ros.evaluation.detection import average_precision
from gbnet_ros.evaluation.tracking import tracking_figures
from gbnet_ros.io.files import read_cloud
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.result import Result

MIN_IOU = {"car": 0.5, "pedestrian": 0.25, "cyclist": 0.25}
POSES = {
    "tilted 20 degrees": (0, 20, 0),
    "upside down": (180, 0, 0),
    "turned 130 degrees": (0, 0, 130),
}


def independent(pipeline: Pipeline, clouds: Iterable[Cloud]) -> list[Result]:
    results = []
    for cloud in clouds:
        pipeline.reset()
        results.append(pipeline.process(cloud))
    return results


def precision(frames: Sequence[kitti.KittiFrame], results: Sequence[Result], name: str) -> float:
    return average_precision(map(lambda f, r: f.compare(r, name), frames, results), MIN_IOU[name])


def detection(pipeline: Pipeline, data: Path) -> dict[str, float]:
    frames = list(kitti.object_frames(data / "kitti", "val"))
    results = independent(pipeline, (read_cloud(frame.path) for frame in frames))
    figures = {}
    for name in MIN_IOU:
        figures[f"{name} AP"] = precision(frames, results, name)
        figures[f"{name} count"] = sum(
            f.compare(r, name).required.sum() for f, r in zip(frames, results, strict=True)
        )
    return figures


def tracking(pipeline: Pipeline, data: Path) -> dict[str, float]:
    frames, tracked, sequences = [], [], []
    for sequence in kitti.tracking_sequences(data / "kitti_tracking").values():
        pipeline.reset()
        results = [
            pipeline.process(replace(read_cloud(f.path), stamp_ns=n * 10**8))
            for n, f in enumerate(sequence)
        ]
        sequences.append([f.compare(r, "car") for f, r in zip(sequence, results, strict=True)])
        frames += sequence
        tracked += results
    single = independent(pipeline, (result.cloud for result in tracked))
    return tracking_figures(sequences, MIN_IOU["car"]) | {
        "car AP, tracked": precision(frames, tracked, "car"),
        "car AP, frame by frame": precision(frames, single, "car"),
    }


def validation_scans(data: Path) -> list[Path]:
    return semantickitti.scans(data / "semantickitti")[semantickitti.VALIDATION_SEQUENCE]


def cars(result: Result, min_score: float = 0.0) -> Floats:
    return np.array(
        [o.center for o in result.objects if o.name == "car" and o.score >= min_score]
    ).reshape(-1, 3)


def mounts(pipeline: Pipeline, data: Path) -> dict[str, float]:
    """The share of a scan's cars that are found again, within 1 m, when it is rotated."""
    clouds = [read_cloud(path) for path in validation_scans(data)]
    upright = [cars(result) for result in independent(pipeline, clouds)]
    figures = {}
    for name, angles in POSES.items():
        matrix = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        results = independent(pipeline, (Cloud(cloud.xyz @ matrix.T) for cloud in clouds))
        gaps = [
            np.linalg.norm(before[:, None] - cars(result) @ matrix, axis=-1).min(1, initial=np.inf)
            for before, result in zip(upright, results, strict=True)
        ]
        figures[name] = float(np.mean(np.concatenate(gaps) < 1))
    return figures


def point_labels(pipeline: Pipeline, data: Path) -> dict[str, float]:
    """IoU over the points whose class is exactly one of ours."""
    scans = validation_scans(data)
    ids = np.concatenate([semantickitti.read_labels(path)[0] for path in scans])
    labels = np.concatenate([r.labels for r in independent(pipeline, map(read_cloud, scans))])
    truth = {name: np.isin(ids, known) for name, known in semantickitti.IDS.items()}
    scored = np.sum(list(truth.values()), axis=0) == 1
    pairs = {
        name: (labels[scored] == pipeline.legend.labels.index(name), mask[scored])
        for name, mask in truth.items()
    }
    return {
        name: (ours & theirs).sum() / (ours | theirs).sum()
        for name, (ours, theirs) in pairs.items()
        if theirs.any()
    }


def main() -> None:
    pipeline = Pipeline(load_config(overrides=parse_assignments(sys.argv[2:])))
    parts: tuple[Callable[[Pipeline, Path], dict[str, float]], ...] = (
        detection,
        tracking,
        mounts,
        point_labels,
    )
    for part in parts:
        print(part.__name__)
        for name, value in part(pipeline, Path(sys.argv[1])).items():
            print(f"  {name:28}{value:.3f}".removesuffix(".000"))


if __name__ == "__main__":
    main()
