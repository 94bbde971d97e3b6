"""The real node at 10 Hz, overloaded, and over a long run: node_load.py SCANS [FRAMES].

SCANS is a folder of .bin scans of one drive. Every output is subscribed, and delay runs from
publishing a cloud to receiving its detections.
"""

import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from gbnet_ros.config import load_config
from gbnet_ros.io.files import read_cloud
from gbnet_ros.ros.load import DRAIN_S, Load, private_ros
from gbnet_ros.utils.memory import keep_freed_memory, resident_mb


def report(load: Load, title: str, count: int, rate_hz: float | None) -> None:
    delays_ms = load.drive(count, rate_hz)["to detections"]
    median, worst = np.quantile(delays_ms, (0.5, 0.99))
    frame_ms = float(load.diagnostics["total_ms"]) + float(load.diagnostics["publish_ms"])
    print(
        f"{title}: {len(delays_ms)} of {count} answered; delay p50 {median:.0f} ms, p99 "
        f"{worst:.0f} ms; "
        f"a frame takes {frame_ms:.0f} ms; {resident_mb(load.process.pid):.0f} MB",
        flush=True,
    )


def main() -> None:
    keep_freed_memory()
    clouds = [read_cloud(path) for path in sorted(Path(sys.argv[1]).glob("*.bin"))[:30]]
    with private_ros(), closing(Load(clouds, load_config())) as load:
        report(load, "10 Hz", 300, 10)
        started = time.monotonic()
        load.drive(200)
        capacity_hz = 200 / (time.monotonic() - started - DRAIN_S)
        report(
            load, f"Three times its {capacity_hz:.0f} Hz", round(45 * capacity_hz), 3 * capacity_hz
        )
        report(load, "One after another", int(sys.argv[2]) if sys.argv[2:] else 10_000, None)


if __name__ == "__main__":
    main()
