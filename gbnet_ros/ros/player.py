"""Publishes recordings in real time, for machines with no `ros2 bag`."""

import threading
import time
from collections.abc import Sequence
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node

from gbnet_ros.errors import InputError
from gbnet_ros.io.recordings import Recording, TransformEvent, topic_of, topics_of
from gbnet_ros.io.types import CLOUD, STORE, TF, msg, serialise, time_of
from gbnet_ros.ros.intake import check_topic_name
from gbnet_ros.ros.process import TF_DEPTH, latched, message_class

_CLOCK_PERIOD_S = 0.02  # About the 40 Hz of `ros2 bag play --clock`.
_POLL_S = 0.05
_SETTLE_S = 0.5  # The node may subscribe again, to match our QoS.
_DISCOVERY_S = 4  # Just over Fast DDS's 3 s between heartbeats.
_DRAIN_S = 2  # For the last clouds to be acknowledged before the publisher ends.
_LEAD_S = 0.05  # Static transforms arrive before the first cloud.
_LOOP_PAUSE_S = 0.1  # One scan's time between the last cloud and the first.
_CLOUD_DEPTH = 10  # A second of scans, to resend from.


class Player:
    """Each recording's topics go to `topics` in order; those beyond go to the last."""

    def __init__(
        self, topics: list[str], stop: threading.Event, *, speed: float, clock: bool
    ) -> None:
        self._node = node = Node("gbnet_play", start_parameter_services=False)
        self._stop, self._speed = stop, speed
        for topic in topics:
            check_topic_name(topic)
        self._clouds = [
            node.create_publisher(message_class(CLOUD), t, _CLOUD_DEPTH) for t in topics
        ]
        self._moving = node.create_publisher(message_class(TF), "/tf", TF_DEPTH)
        self._static = node.create_publisher(message_class(TF), "/tf_static", latched())
        self._clock = (
            node.create_publisher(message_class("rosgraph_msgs/msg/Clock"), "/clock", 1)
            if clock
            else None
        )
        self._known: dict[str, Any] = {}

    def wait_for_subscriber(self) -> None:
        names = ", ".join(clouds.topic_name for clouds in self._clouds)
        self._node.get_logger().info(f"waiting for a subscriber on {names}")
        while not any(clouds.get_subscription_count() for clouds in self._clouds):
            if self._stop.wait(_POLL_S):
                break
        # The other side may learn of us seconds later, and would then get the first clouds in a
        # burst. Its acknowledgement of an empty message shows that it has.
        self._stop.wait(_SETTLE_S)
        self._moving.publish(serialise(msg.TFMessage([])))
        self._moving.wait_for_all_acked(Duration(seconds=_DISCOVERY_S))

    def play(self, recordings: Sequence[Recording], offset_s: float, *, loop: bool) -> int:
        """Return the number of clouds published."""
        total = 0
        for warning in (text for recording in recordings for text in recording.warnings):
            self._node.get_logger().warning(warning)
        while True:
            count = sum(self._play(recording, offset_s) for recording in recordings)
            total += count
            if not count and not self._stop.is_set():
                raise InputError(
                    f"no cloud can be read from {offset_s:g} s on: check the input and --offset"
                )
            if not loop or self._stop.wait(_LOOP_PAUSE_S):
                break
        for clouds in self._clouds:
            clouds.wait_for_all_acked(Duration(seconds=_DRAIN_S))
        return total

    def _play(self, recording: Recording, offset_s: float) -> int:
        count, origin = 0, None
        for event in recording.events(offset_s):
            if isinstance(event, TransformEvent) and event.static:
                # A late subscriber gets only the last message, so that one holds them all.
                self._known |= {t.child_frame_id: t for t in event.message.transforms}
                self._static.publish(serialise(msg.TFMessage(list(self._known.values()))))
                continue
            moving = isinstance(event, TransformEvent)
            try:
                message = event.message if isinstance(event, TransformEvent) else event.message()
            except InputError as error:
                self._node.get_logger().warning(str(error))
                continue
            raw = bytes(STORE.serialize_cdr(message, TF if moving else CLOUD))
            origin = origin or (time.monotonic() + _LEAD_S, event.time_ns)
            if not self._wait_until(event.time_ns, *origin):
                break
            if isinstance(event, TransformEvent):
                self._moving.publish(raw)
            else:
                place = topics_of(recording).index(topic_of(event, recording))
                self._clouds[min(place, len(self._clouds) - 1)].publish(raw)
                count += 1
        return count

    def _wait_until(self, time_ns: int, started_s: float, first_ns: int) -> bool:
        """Keep /clock running until the recording's `time_ns`; return False if told to stop."""
        while True:
            now_ns = min(
                time_ns, first_ns + int((time.monotonic() - started_s) * self._speed * 1e9)
            )
            if self._clock and now_ns >= first_ns:
                self._clock.publish(serialise(msg.Clock(time_of(now_ns))))
            if self._stop.wait(min((time_ns - now_ns) / self._speed / 1e9, _CLOCK_PERIOD_S)):
                return False
            if now_ns == time_ns:
                return True
