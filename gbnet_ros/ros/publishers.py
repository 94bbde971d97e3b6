"""The node's output topics."""

import importlib.util
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from rclpy.node import Node

from gbnet_ros.config import Config
from gbnet_ros.io.pointcloud2 import header_of
from gbnet_ros.io.types import COLLISION_OBJECT, LABEL_INFO, TRACKED_OBJECTS, msg, time_of
from gbnet_ros.outputs import messages
from gbnet_ros.outputs.autoware import tracked_objects
from gbnet_ros.outputs.moveit import PlanningScene
from gbnet_ros.outputs.output_frame import OutputFrame
from gbnet_ros.result import Legend, Result
from gbnet_ros.ros.foreign import adapter
from gbnet_ros.ros.process import latched, message_class

_QUEUE = 5  # Half a second of a 10 Hz sensor, for a subscriber that stalls.
_CHANGES_QUEUE = 500  # A cloud gives a message for each object, and none may be lost.
_OBJECTS, _COLLISION_OBJECTS = "objects", "collision_objects"


class Publishers:
    """Builds a message only while its topic has a subscriber."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._topics: dict[str, Any] = {}
        self._adapters: dict[str, Callable[[bytes], Any]] = {}
        self._outputs = messages.sequence_outputs()
        self._frame_id: str | None = None
        # To MoveIt, a slash in an id begins a subframe.
        self._scene = PlanningScene(node.get_fully_qualified_name().strip("/").replace("/", "_"))

    def open(self, config: Config) -> None:
        for name, output in messages.OUTPUTS.items():
            self._advertise(name, output.kind, _QUEUE)
        for name in messages.LATCHED:
            self._advertise(name, LABEL_INFO, latched())
        if config.scene == "tabletop":
            self._advertise_if_installed(_COLLISION_OBJECTS, COLLISION_OBJECT, _CHANGES_QUEUE)
        self._advertise_if_installed(_OBJECTS, TRACKED_OBJECTS, _QUEUE)

    def warm_up(self, result: Result) -> None:
        """Run the outputs' compiled loops, so that a new subscriber does not stall a cloud."""
        for output in messages.sequence_outputs().values():
            output.serialise(replace(result, to_fixed=np.eye(4)))

    def start(self, legend: Legend, config: Config) -> None:
        """Begin a sequence. The latched topics are there before its first cloud."""
        self._outputs, self._frame_id = messages.sequence_outputs(), None
        self._publish_legends(legend, msg.Header(time_of(0), ""), config)

    def publish(self, result: Result) -> None:
        if self._is_heard(_OBJECTS):
            self._send(_OBJECTS, tracked_objects(result))
        for name, output in self._outputs.items():
            if self._is_heard(name):
                self._send(name, output.serialise(result))
        if self._is_heard(_COLLISION_OBJECTS):
            self._send(_COLLISION_OBJECTS, *self._scene.update(result, time.monotonic()))
        if result.cloud.frame_id != self._frame_id:
            self._frame_id = result.cloud.frame_id
            header = header_of(OutputFrame.of(result).cloud)
            self._publish_legends(result.legend, header, result.config)

    def close(self) -> None:
        # The next run would not know these ids, and could never remove them.
        if _COLLISION_OBJECTS in self._topics:
            self._send(_COLLISION_OBJECTS, *self._scene.clear())
        while self._topics:
            self._node.destroy_publisher(self._topics.popitem()[1])

    def _advertise(self, name: str, kind: str, qos: Any) -> None:
        self._topics[name] = self._node.create_publisher(message_class(kind), f"~/{name}", qos)

    def _advertise_if_installed(self, name: str, kind: str, qos: Any) -> None:
        package = kind.partition("/")[0]
        if importlib.util.find_spec(package) is None:
            self._node.get_logger().info(f"{package} is not installed, so there is no ~/{name}")
            return
        self._advertise(name, kind, qos)
        self._adapters[name] = adapter(kind, message_class(kind))

    def _is_heard(self, name: str) -> bool:
        return name in self._topics and self._topics[name].get_subscription_count() > 0

    def _send(self, name: str, *raws: bytes) -> None:
        for raw in raws:
            self._topics[name].publish(self._adapters.get(name, bytes)(raw))

    def _publish_legends(self, legend: Legend, header: Any, config: Config) -> None:
        for name, raw in messages.legends(legend, header, config.objects.min_score).items():
            self._send(name, raw)
