"""A driver and a subscriber to every output, around a real node process, for benchmarks."""

import os
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from gbnet_ros.benchmark.interfaces import (
    SENSOR_RATE_HZ,
    Measurement,
    Times,
    save_config,
    there_and_back,
)
from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config
from gbnet_ros.errors import GbnetError
from gbnet_ros.io import pointcloud2
from gbnet_ros.io.types import CLOUD, serialise
from gbnet_ros.outputs.messages import OUTPUTS
from gbnet_ros.ros.node import REPORT_PERIOD_S
from gbnet_ros.ros.process import SIGNAL_POLL_S, message_class, ros_process
from gbnet_ros.utils.memory import PeakMemory

_STAMP = struct.Struct("<iI")
#: The topics whose arrival is timed: the first that the node publishes, and the last.
_TIMED = {"detections": "to detections", "labeled_points": "to all outputs"}
DRAIN_S = 0.5  # For the answers that are still on their way.
_PATIENCE_S = 5.0  # A cloud with no answer by then was lost.


@contextmanager
def private_ros() -> Iterator[None]:
    """Keep the benchmark's traffic on this host, and off the default domain."""
    os.environ.update(
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_LOCALHOST_ONLY="1", ROS_DOMAIN_ID="17"
    )
    os.environ.pop("ROS_STATIC_PEERS", None)
    with ros_process([]):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        yield


class Load:
    """Starts a node, and waits for its first answer."""

    def __init__(self, clouds: Sequence[Cloud], config: Config) -> None:
        trip = there_and_back(clouds, max(1, 2 * len(clouds) - 2))
        self._clouds = cycle([serialise(pointcloud2.encode(cloud)) for cloud in trip])
        self._delays: Times = {}
        self._answered = threading.Event()
        self.diagnostics: dict[str, str] = {}
        self._node = node = Node("gbnet_load", namespace=f"bench_{os.getpid()}")
        self._publisher = node.create_publisher(message_class(CLOUD), "points", 5)
        for name, output in OUTPUTS.items():
            node.create_subscription(
                message_class(output.kind), f"gbnet/{name}", partial(self._hear, name), 10, raw=True
            )
        node.create_subscription(DiagnosticArray, "/diagnostics", self._note, 5)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._closing = threading.Event()
        self._spinner = threading.Thread(target=self._spin, daemon=True)
        self._spinner.start()
        with tempfile.TemporaryDirectory() as folder:
            arguments = [
                "-r",
                f"__ns:={node.get_namespace()}",
                "-p",
                f"params_file:={save_config(config, Path(folder))}",
            ]
            started = time.perf_counter()
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "gbnet_ros.ros.main",
                    "--ros-args",
                    "--log-level",
                    "error",
                    *arguments,
                ]
            )
            self.memory = PeakMemory(self.process.pid)
            while not self._answered.wait(1 / SENSOR_RATE_HZ) and self.process.poll() is None:
                self._publish()
            self.first_result_ms = (time.perf_counter() - started) * 1e3
        time.sleep(DRAIN_S)

    def drive(self, count: int, rate_hz: float | None = None) -> Times:
        """Publish at a rate, or else each cloud once the last is answered. Return the delays."""
        self._delays, started = {}, time.monotonic()
        for number in range(count):
            if self.process.poll() is not None:
                raise GbnetError("the node ended during the benchmark: see its message above")
            if rate_hz:
                time.sleep(max(0, started + number / rate_hz - time.monotonic()))
            self._publish()
            if not rate_hz:
                self._answered.wait(_PATIENCE_S)
        time.sleep(DRAIN_S)
        return self._delays

    def close(self) -> None:
        self.memory.close()
        self.process.terminate()
        self.process.wait()
        self._closing.set()
        self._spinner.join()
        self._node.destroy_node()

    def _publish(self) -> None:
        raw = memoryview(next(self._clouds))
        self._answered.clear()
        # A header's stamp follows the four bytes that begin any message.
        self._publisher.publish(
            b"".join((raw[:4], _STAMP.pack(*divmod(time.monotonic_ns(), 10**9)), raw[12:]))
        )

    def _hear(self, topic: str, raw: bytes) -> None:
        if topic in _TIMED:
            seconds, nanoseconds = _STAMP.unpack_from(raw, 4)
            self._delays.setdefault(_TIMED[topic], []).append(
                (time.monotonic_ns() - seconds * 10**9 - nanoseconds) / 1e6
            )
        if topic == "labeled_points":
            self._answered.set()

    def _note(self, report: Any) -> None:
        self.diagnostics = {
            pair.key: pair.value for status in report.status for pair in status.values
        }

    def _spin(self) -> None:
        while not self._closing.is_set():
            self._executor.spin_once(SIGNAL_POLL_S)


def through_node(clouds: Sequence[Cloud], frames: int, config: Config) -> Measurement:
    """`total` is the pipeline's median in the node; delays run from publishing to receiving."""
    with closing(Load(clouds, config)) as load:
        delays = load.drive(frames, SENSOR_RATE_HZ)
        time.sleep(REPORT_PERIOD_S)
        times = {
            "total": [float(load.diagnostics["total_ms"])],
            **delays,
            "first result": [load.first_result_ms],
        }
        return Measurement(times, load.memory.mb)
