"""The node's output topics."""

from typing import Any

from rclpy.node import Node

from gbnet_ros.config import Config
from gbnet_ros.io.pointcloud2 import header_of
from gbnet_ros.io.types import LABEL_INFO, msg, time_of
from gbnet_ros.outputs import messages
from gbnet_ros.result import Legend, Result
from gbnet_ros.ros.process import latched, message_class

_QUEUE = 5  # Half a second of a 10 Hz sensor, for a subscriber that stalls.


class Publishers:
    """Builds a message only while its topic has a subscriber."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._topics: dict[str, Any] = {}
        self._frame_id: str | None = None

    def open(self) -> None:
        for name, output in messages.OUTPUTS.items():
            self._advertise(name, output.kind, _QUEUE)
        for name in messages.LATCHED:
            self._advertise(name, LABEL_INFO, latched())

    def start(self, legend: Legend, config: Config) -> None:
        """Begin a sequence. The latched topics are there before its first cloud."""
        self._frame_id = None
        self._publish_legends(legend, msg.Header(time_of(0), ""), config)

    def publish(self, result: Result) -> None:
        for name, output in messages.OUTPUTS.items():
            if self._topics[name].get_subscription_count():
                self._topics[name].publish(output.serialise(result))
        if result.cloud.frame_id != self._frame_id:
            self._frame_id = result.cloud.frame_id
            self._publish_legends(result.legend, header_of(result.cloud), result.config)

    def close(self) -> None:
        while self._topics:
            self._node.destroy_publisher(self._topics.popitem()[1])

    def _advertise(self, name: str, kind: str, qos: Any) -> None:
        self._topics[name] = self._node.create_publisher(message_class(kind), f"~/{name}", qos)

    def _publish_legends(self, legend: Legend, header: Any, config: Config) -> None:
        for name, raw in messages.legends(legend, header, config.objects.min_score).items():
            self._topics[name].publish(raw)
