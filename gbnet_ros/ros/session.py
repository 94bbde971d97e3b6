"""The active node: clouds and transforms in, results out."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from gbnet_ros.assembly import deskew
from gbnet_ros.assembly.assembler import FrameAssembler
from gbnet_ros.assembly.scans import Group, Message
from gbnet_ros.errors import GbnetError, InputError
from gbnet_ros.io import sensor_messages
from gbnet_ros.io.depth_images import CAMERA_INFO
from gbnet_ros.io.salvage import Record
from gbnet_ros.io.sensor_messages import Cameras, NoCameraInfoError
from gbnet_ros.io.types import TF, deserialise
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
_CAMERA_INFO_WAIT_S = 1.0  # for its topic to be found, once images have come


class Session:
    """The executor's thread decodes and groups what arrives; a worker does the rest."""

    def __init__(self, node: Node, pipeline: Pipeline, publishers: Publishers) -> None:
        self._node, self._pipeline, self._publishers = node, pipeline, publishers
        self._health = Health()
        self._started = time.monotonic()
        self._cameras = Cameras()
        self._uncalibrated: dict[str, tuple[float, Record]] = {}  # since when, and the last image
        pipeline.reset()
        deskew.warm_up()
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
            names = list(node.get_parameter("topics").value)
            self._intake = Intake(
                node, names, self._on_message, partial(self._health.count, "lost")
            )
            undo.callback(self._intake.close)
            self._assembler = FrameAssembler(pipeline, self._intake.topics)
            self._intake.match_publishers()
            steady = Clock(clock_type=ClockType.STEADY_TIME)
            timer = node.create_timer(_WATCH_PERIOD_S, self._watch, clock=steady)
            undo.callback(node.destroy_timer, timer)
            self._undo = undo.pop_all()

    def status(self) -> DiagnosticStatus:
        facts = {
            "backend": self._pipeline.backend,
            "topic": ", ".join(self._intake.topics),
            "reliability": self._intake.reliability,
        }
        shared = [
            f"{topic} has more publishers than frames: one is silent, or they share a frame id and "
            "are not merged; give each sensor a topic of its own"
            for topic in self._intake.topics
            if self._intake.count_publishers(topic) > len(self._assembler.frame_ids(topic)) > 0
        ]
        return self._health.status(facts, self._intake.explain_silence, shared)

    def close(self) -> None:
        self._undo.close()
        # The executor may hold on to this session's callbacks. The models must not stay with them.
        del self._pipeline, self._assembler

    def _sim_time_ns(self) -> int | None:
        """Return sim time, which is 0 until /clock starts, or None if the node does not use it."""
        clock = self._node.get_clock()
        return int(clock.now().nanoseconds) if clock.ros_time_is_active else None

    def _watch(self) -> None:
        self._intake.match_publishers()
        if self._sim_time_ns() == 0 and time.monotonic() - self._started < _REPLAY_START_S:
            self._health.excuse_silence()

    def _on_message(self, topic: str, kind: str, raw: bytes) -> None:
        # A replay may run at any speed, and the system's clock may be set while a sensor runs.
        record = Record(topic, kind, self._sim_time_ns() or time.monotonic_ns(), raw, False)
        if kind == CAMERA_INFO:
            self._cameras = self._cameras.updated(record)
            for _, image in list(self._uncalibrated.values()):
                self._assemble(image)
        else:
            self._health.count("received")
            self._assemble(record)

    def _assemble(self, record: Record) -> None:
        with self._refusing():
            since, _ = self._uncalibrated.pop(record.topic, (time.monotonic(), record))
            try:
                cloud = sensor_messages.to_cloud(record, self._cameras)
            except NoCameraInfoError:
                self._uncalibrated[record.topic] = since, record
                if time.monotonic() - since > _CAMERA_INFO_WAIT_S:
                    raise
                return
            for group in self._assembler.add(Message(record.topic, cloud)):
                if dropped := self._worker.offer(group):
                    self._health.count("dropped", len(dropped.messages))

    def _on_transforms(self, static: bool, raw: bytes) -> None:
        try:
            self._pipeline.transforms.add(deserialise(raw, TF), static=static)
        except InputError as error:
            self._node.get_logger().warning(str(error), throttle_duration_sec=_LOG_THROTTLE_S)

    def _answer(self, group: Group) -> None:
        with self._refusing(after_fault=self._pipeline.reset):
            result = self._assembler.process(group)
            started = time.perf_counter()
            self._publishers.publish(result)
            self._health.processed(result, (time.perf_counter() - started) * 1e3)

    @contextmanager
    def _refusing(self, after_fault: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Turn what goes wrong with a message into a diagnostic. No message may end the node."""
        try:
            yield
        except GbnetError as error:
            self._health.refused(str(error))
        except Exception as error:
            self._node.get_logger().error(
                traceback.format_exc(), throttle_duration_sec=_LOG_THROTTLE_S
            )
            self._health.refused(
                f"a fault in gbnet_ros ({type(error).__name__}): please report the log"
            )
            after_fault()
