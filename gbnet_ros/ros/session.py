"""The active node: clouds and transforms in, results out."""

import time
import traceback
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from gbnet_ros.errors import GbnetError, InputError
from gbnet_ros.io import messages, pointcloud2
from gbnet_ros.io.types import CLOUD, TF, deserialise, msg, time_of
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.ros.health import Health
from gbnet_ros.ros.intake import Intake
from gbnet_ros.ros.process import latched, message_class
from gbnet_ros.ros.worker import NewestFirst

_MATCH_PERIOD_S = 0.1


class Session:
    """The executor's thread only stores what arrives; a worker does the rest."""

    def __init__(self, node: Node, pipeline: Pipeline, publishers: dict[str, Any]) -> None:
        self._node, self._pipeline, self._publishers = node, pipeline, publishers
        self._health = Health()
        self._frame_id: str | None = None
        pipeline.reset()
        self._publish_legends(msg.Header(time_of(0), ""))
        self._transforms = [
            node.create_subscription(
                message_class(TF), topic, partial(self._on_transforms, static), qos, raw=True
            )
            for topic, static, qos in (("/tf", False, 100), ("/tf_static", True, latched(100)))
        ]
        self._worker = NewestFirst(self._answer)
        self._intake = Intake(node, self._on_cloud, partial(self._health.count, "lost"))
        self._timer = node.create_timer(
            _MATCH_PERIOD_S,
            self._intake.match_publishers,
            clock=Clock(clock_type=ClockType.STEADY_TIME),
        )

    def status(self) -> DiagnosticStatus:
        facts = {
            "backend": self._pipeline.backend,
            "topic": self._intake.topic,
            "reliability": self._intake.reliability,
        }
        return self._health.status(facts, self._intake.explain_silence)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        self._intake.close()
        self._worker.close()
        for subscription in self._transforms:
            self._node.destroy_subscription(subscription)

    def _on_cloud(self, raw: bytes) -> None:
        self._health.count("received")
        if self._worker.offer(raw):
            self._health.count("dropped")

    def _on_transforms(self, static: bool, raw: bytes) -> None:
        try:
            self._pipeline.transforms.add(deserialise(raw, TF), static=static)
        except InputError as error:
            self._node.get_logger().warning(str(error), throttle_duration_sec=30)

    def _answer(self, raw: bytes) -> None:
        try:
            started = time.perf_counter()
            result = self._pipeline.process(pointcloud2.decode(deserialise(raw, CLOUD), started))
            started = time.perf_counter()
            for name, output in messages.OUTPUTS.items():
                if self._publishers[name].get_subscription_count():
                    self._publishers[name].publish(output.serialise(result))
            if result.cloud.frame_id != self._frame_id:
                self._frame_id = result.cloud.frame_id
                self._publish_legends(pointcloud2.header_of(result.cloud))
            self._health.processed(result, (time.perf_counter() - started) * 1e3)
        except GbnetError as error:
            self._health.refused(str(error))
        except Exception as error:  # No message may end the node.
            self._node.get_logger().error(traceback.format_exc(), throttle_duration_sec=30)
            self._health.refused(
                f"a fault in gbnet_ros ({type(error).__name__}): please report the log"
            )
            self._pipeline.reset()

    def _publish_legends(self, header: Any) -> None:
        pipeline = self._pipeline
        for name, raw in messages.legends(
            pipeline.legend, header, pipeline.config.objects.min_score
        ).items():
            self._publishers[name].publish(raw)
