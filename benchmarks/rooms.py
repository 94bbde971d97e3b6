"""The `rgbd` preset on simulated rooms: rooms.py DATA validation|test [KEY=VALUE...]."""

import sys
from collections.abc import Iterator
from pathlib import Path

from accuracy import score

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.datasets.truth import Truth
from gbnet_ros.evaluation.report import headlines
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.utils.settings import parse_assignments
from gbnet_training.simulation.depth_camera import photograph
from gbnet_training.simulation.meshes import Meshes

VIEWS = 300
_SEEDS = {"validation": 1, "test": 2}


def unseen_rooms(data: Path, split: str, count: int = VIEWS) -> Iterator[tuple[Cloud, Truth]]:
    """Rooms furnished with meshes that no model was trained on, in the optical frame."""
    for shot in photograph(Meshes(data / "ModelNet10", split), (_SEEDS[split],), count):
        yield Cloud(shot.xyz, "camera_optical_frame"), shot.truth()


def main() -> None:
    pipeline = Pipeline(load_config("rgbd", overrides=parse_assignments(sys.argv[3:])))
    for key, value in headlines(
        score(pipeline, unseen_rooms(Path(sys.argv[1]), sys.argv[2]))
    ).items():
        if "bev" not in key:
            print(f"{key:28}{value:.3f}")


if __name__ == "__main__":
    main()
