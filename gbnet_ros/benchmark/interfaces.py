"""One drive through the library, `gbnet run` and the node, each in a process of its own."""

import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import yaml
from rosbags.rosbag2 import StoragePlugin, Writer

from gbnet_ros.benchmark.peers import Peer
from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config
from gbnet_ros.errors import GbnetError
from gbnet_ros.io import pointcloud2
from gbnet_ros.io.types import CLOUD, STORE, deserialise, serialise
from gbnet_ros.outputs.result_folder import LINES
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.utils.memory import PeakMemory

Times = dict[str, list[float]]
#: The rate of most spinning LiDARs, KITTI's among them.
SENSOR_RATE_HZ = 10


@dataclass(frozen=True)
class Measurement:
    times_ms: Times  # by stage
    peak_mb: float | None = None

    def summary(self) -> dict[str, object]:
        stages = {
            stage: {
                name: round(float(np.quantile(values, q)), 3)
                for name, q in (("p50", 0.5), ("p99", 0.99))
            }
            for stage, values in self.times_ms.items()
        }
        return {"ms": stages, "peak_mb": self.peak_mb}


def there_and_back(clouds: Sequence[Cloud], frames: int) -> list[Cloud]:
    """Stretch a short drive to `frames` clouds at 10 Hz, with no jump in the scene."""
    cycle = itertools.cycle([*clouds, *clouds[-2:0:-1]])
    return [
        replace(next(cycle), stamp_ns=(1 + number) * 10**9 // SENSOR_RATE_HZ)
        for number in range(frames)
    ]


def save_config(config: Config, folder: Path) -> Path:
    (folder / "config.yaml").write_text(yaml.safe_dump(config.model_dump(mode="json")))
    return folder / "config.yaml"


def through_library(clouds: Sequence[Cloud], frames: int, config: Config) -> Measurement:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        pid = process.submit(os.getpid).result()
        with closing(PeakMemory(pid)) as peak:
            times = process.submit(_library, clouds, frames, config).result()
    return Measurement(times, peak.mb)


def _library(clouds: Sequence[Cloud], frames: int, config: Config) -> Times:
    pipeline, times = Pipeline(config), defaultdict(list)
    for cloud in there_and_back(clouds, frames):
        raw, started = serialise(pointcloud2.encode(cloud)), time.perf_counter()
        for stage, ms in pipeline.process(
            pointcloud2.decode(deserialise(raw, CLOUD), started)
        ).timing_ms.items():
            times[stage].append(ms)
    return times


def through_command(clouds: Sequence[Cloud], frames: int, config: Config) -> Measurement:
    """`wall` is the whole command, from start to picture, shared among its frames."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Writer(folder / "in", version=8, storage_plugin=StoragePlugin.MCAP) as bag:
            topic = bag.add_connection("/points", CLOUD, typestore=STORE)
            for cloud in there_and_back(clouds, frames):
                bag.write(topic, cloud.stamp_ns, serialise(pointcloud2.encode(cloud)))
        command = [
            sys.executable,
            "-m",
            "gbnet_ros.cli",
            "run",
            folder / "in",
            "--out",
            folder,
            "--config",
            save_config(config, folder),
        ]
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        with closing(PeakMemory(process.pid)) as peak:
            process.wait()
        wall_ms = (time.perf_counter() - started) * 1e3
        if process.returncode:
            raise GbnetError("`gbnet run` failed in the benchmark: see its message above")
        lines = [
            json.loads(line)["timing_ms"] for line in (folder / LINES).read_text().splitlines()
        ]
    return Measurement(
        {stage: [line[stage] for line in lines] for stage in lines[0]}
        | {"wall": [wall_ms / frames]},
        peak.mb,
    )


def through_peer(clouds: Sequence[Cloud], frames: int, peer: Peer) -> Measurement:
    times = []
    for cloud in there_and_back(clouds, frames):
        work = peer(cloud.xyz[np.isfinite(cloud.xyz).all(1)])
        started = time.perf_counter()
        work()
        times.append((time.perf_counter() - started) * 1e3)
    return Measurement({"total": times})
