"""The active node: clouds and transforms in, results out."""

import time
import traceback
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from gbnet_ros.errors import GbnetError, InputError
from gbnet_ros.io import pointcloud2
from gbnet_ros.io.types import CLOUD, TF, deserialise
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.ros.health import Health
from gbnet_ros.ros.intake import Intake
from gbnet_ros.ros.process import TF_DEPTH, latched, message_class
from gbnet_ros.ros.publishers import Publishers
from gbnet_ros.ros.worker import NewestFirst

_WATCH_PERIOD_S = 0.1  # A new publisher is matched within one scan of a 10 Hz sensor.
_LOG_THROTTLE_S = 30
#: How long a player may take to open its bag, find the node and start /clock.
_REPLAY_START_S = 30.0


class Session:
    """The executor's thread only stores what arrives; a worker does the rest."""

    def __init__(self, node: Node, pipeline: Pipeline, publishers: Publishers) -> None:
        self._node, self._pipeline, self._publishers = node, pipeline, publishers
        self._health = Health()
        self._started = time.monotonic()
        pipeline.reset()
        publishers.start(pipeline.legend, pipeline.config)
        with ExitStack() as undo:
            for topic, static, qos in (
                ("/tf", False, TF_DEPTH),
                ("/tf_static", True, latched(TF_DEPTH)),
            ):
                subscription = node.create_subscription(
                    message_class(TF), topic, partial(self._on_transforms, static), qos, raw=True
                )
                undo.callback(node.destroy_subscription, subscription)
            self._worker = NewestFirst(self._answer)
            undo.callback(self._worker.close)
            self._intake = Intake(node, self._on_cloud, partial(self._health.count, "lost"))
            undo.callback(self._intake.close)
            steady = Clock(clock_type=ClockType.STEADY_TIME)
            timer = node.create_timer(_WATCH_PERIOD_S, self._watch, clock=steady)
            undo.callback(node.destroy_timer, timer)
            self._undo = undo.pop_all()

    def status(self) -> DiagnosticStatus:
        facts = {
            "backend": self._pipeline.backend,
            "topic": self._intake.topic,
            "reliability": self._intake.reliability,
        }
        return self._health.status(facts, self._intake.explain_silence)

    def close(self) -> None:
        self._undo.close()
        # The executor may hold on to this session's callbacks. The models must not stay with them.
        del self._pipeline

    def _sim_time_ns(self) -> int | None:
        """Return sim time, which is 0 until /clock starts, or None if the node does not use it."""
        clock = self._node.get_clock()
        return int(clock.now().nanoseconds) if clock.ros_time_is_active else None

    def _watch(self) -> None:
        self._intake.match_publishers()
        if self._sim_time_ns() == 0 and time.monotonic() - self._started < _REPLAY_START_S:
            self._health.excuse_silence()

    def _on_cloud(self, raw: bytes) -> None:
        self._health.count("received")
        # A replay may run at any speed, and the system's clock may be set while a sensor runs.
        if self._worker.offer((raw, self._sim_time_ns() or time.monotonic_ns())):
            self._health.count("dropped")

    def _on_transforms(self, static: bool, raw: bytes) -> None:
        try:
            self._pipeline.transforms.add(deserialise(raw, TF), static=static)
        except InputError as error:
            self._node.get_logger().warning(str(error), throttle_duration_sec=_LOG_THROTTLE_S)

    def _answer(self, arrival: tuple[bytes, int]) -> None:
        raw, arrival_ns = arrival
        try:
            started = time.perf_counter()
            cloud = pointcloud2.decode(deserialise(raw, CLOUD), started)
            result = self._pipeline.process(replace(cloud, arrival_ns=arrival_ns))
            started = time.perf_counter()
            self._publishers.publish(result)
            self._health.processed(result, (time.perf_counter() - started) * 1e3)
        except GbnetError as error:
            self._health.refused(str(error))
        except Exception as error:  # No message may end the node.
            self._node.get_logger().error(
                traceback.format_exc(), throttle_duration_sec=_LOG_THROTTLE_S
            )
            self._health.refused(
                f"a fault in gbnet_ros ({type(error).__name__}): please report the log"
            )
            self._pipeline.reset()
