"""Time the planners' messages, each built once after its cloud is processed, as in the node."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from gbnet_ros.config import load_config
from gbnet_ros.io.files import read_cloud
from gbnet_ros.outputs.autoware import tracked_objects
from gbnet_ros.outputs.messages import sequence_outputs
from gbnet_ros.outputs.moveit import PlanningScene
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.result import Result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cloud", type=Path)
    parser.add_argument("--preset", default="lidar")
    parser.add_argument("--frames", type=int, default=50)
    parser.add_argument("--fixed", action="store_true", help="in frames.fixed, with the memory")
    options = parser.parse_args()
    pipeline, cloud = Pipeline(load_config(options.preset)), read_cloud(options.cloud)
    fixed = load_config(
        options.preset, None, {"frames.fixed": "odom", "frames.publish_fixed": True}
    )
    outputs, scene = sequence_outputs(), PlanningScene("gbnet")
    builders: dict[str, Callable[[Result], object]] = {"objects": tracked_objects}
    builders |= {name: outputs[name].serialise for name in ("obstacle_points", "grid")}
    if pipeline.config.scene == "tabletop":
        builders["collision_objects"] = lambda result: scene.update(result, time.monotonic())
    times = defaultdict(list)
    for frame in range(options.frames):
        result = pipeline.process(replace(cloud, stamp_ns=frame * 10**8))
        if options.fixed:
            result = replace(result, config=fixed, to_fixed=np.eye(4))
        for name, build in builders.items():
            started = time.thread_time()
            build(result)
            times[name].append((time.thread_time() - started) * 1e3)
    print(f"{len(cloud.xyz):,} points; median CPU time")
    for name, spent in {**times, "together": np.sum(list(times.values()), axis=0)}.items():
        print(f"{name:18} {np.median(spent):5.2f} ms")


if __name__ == "__main__":
    main()
