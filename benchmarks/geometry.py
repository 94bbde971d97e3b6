"""Ground beside Patchwork++, and clusters and whole frames beside Open3D: geometry.py DATA.

All start from points in memory, and take turns on each SemanticKITTI validation scan.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gbnet_ros.benchmark import peers
from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.datasets import semantickitti
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.preprocess.frame import LevelledCloud
from gbnet_ros.preprocess.ground import segment_ground
from gbnet_ros.preprocess.preprocessor import level_cloud, preprocess
from gbnet_ros.utils.arrays import Floats, Mask
from gbnet_ros.utils.settings import parse_assignments

ROUNDS = 7
CONFIG = load_config(overrides=parse_assignments(sys.argv[2:]))


def ground(cloud: LevelledCloud) -> Mask:
    """Patchwork++ is given the sensor's pose, and so is this."""
    return segment_ground(cloud.points, cloud.level.height_m, CONFIG.ground).mask


def level_and_ground(xyz: Floats) -> Mask:
    return ground(level_cloud(xyz, CONFIG))


def clusters(xyz: Floats) -> object:
    return preprocess(xyz, CONFIG).clusters()


def frame(pipeline: Pipeline, xyz: Floats) -> object:
    pipeline.reset()
    return pipeline.process(Cloud(xyz))


def main() -> None:
    scans = semantickitti.scans(Path(sys.argv[1]) / "semantickitti")[
        semantickitti.VALIDATION_SEQUENCE
    ]
    patchwork, open3d, pipeline = (
        peers.patchwork_ground(),
        peers.open3d_clusters(),
        Pipeline(CONFIG),
    )
    times, masks = defaultdict(list), defaultdict(list)
    for path in scans:
        xyzi = np.fromfile(path, "<f4").reshape(-1, 4)
        xyz = xyzi[:, :3].copy()
        levelled = level_cloud(xyz, CONFIG)
        denser = np.vstack([xyz + np.float32(0.002 * copy) for copy in range(10)])
        contenders: dict[str, Callable[[], Any]] = {
            "Patchwork++ ground": patchwork(xyzi),
            "our ground": partial(ground, levelled),
            "our level and ground": partial(level_and_ground, xyz),
            "Open3D clusters": open3d(xyz),
            "our clusters": partial(clusters, xyz),
            "our whole frame": partial(frame, pipeline, xyz),
            "ten times the points": partial(frame, pipeline, denser),
        }
        for name, work in contenders.items():
            for _ in range(ROUNDS):
                started = time.perf_counter()
                answer = work()
                times[name].append((time.perf_counter() - started) * 1e3)
            if name.endswith("ground"):
                rows = levelled.rows[answer] if name.startswith("our") else answer
                masks[name].append(np.isin(np.arange(len(xyz)), rows))

    ids = np.concatenate([semantickitti.read_labels(path)[0] for path in scans])
    for name, values in times.items():
        peer = times["Patchwork++ ground" if name in masks else "Open3D clusters"]
        f1 = (
            f"F1 {100 * semantickitti.ground_f1(np.concatenate(masks[name]), ids):.2f}"
            if name in masks
            else ""
        )
        print(
            f"{name:22}{np.median(values):7.2f} ms {np.median(peer) / np.median(values):6.1f}x  "
            f"{f1}"
        )


if __name__ == "__main__":
    main()
