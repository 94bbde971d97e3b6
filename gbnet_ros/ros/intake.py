"""Subscriptions that take their publishers' type and QoS, and can say why they are silent."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from rclpy.exceptions import NameValidationException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks
from rclpy.validate_topic_name import validate_topic_name

from gbnet_ros.errors import ConfigError
from gbnet_ros.io import sensor_messages
from gbnet_ros.io.compressed import COMPRESSED
from gbnet_ros.io.depth_images import CAMERA_INFO, IMAGE, info_topics
from gbnet_ros.io.types import CLOUD
from gbnet_ros.ros.process import message_class

# The executor empties this queue at once. What DDS drops from a full one cannot be counted.
_DEPTH = 10
LOSS_ADVICE = (
    "large best-effort clouds overflow Fast DDS: start the driver with "
    "FASTRTPS_DEFAULT_PROFILES_FILE "
    "set to gbnet_ros's config/fastdds_large_clouds.xml, or make it reliable"
)
_LIVOX_ADVICE = "has Livox CustomMsg: set `xfer_format: 0` in the Livox driver to get PointCloud2"
_OnMessage = Callable[[str, str, bytes], None]  # topic, type, bytes


def check_topic_name(name: str) -> None:
    try:
        validate_topic_name(name)
    except NameValidationException as error:
        raise ConfigError(f"'{name}' is not a topic name: use letters, digits, _ and /") from error


class _Subscription:
    def __init__(
        self,
        node: Node,
        name: str,
        kind: str,
        on_message: _OnMessage,
        on_loss: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._node, self._name, self._on_message, self._on_loss = node, name, on_message, on_loss
        self._subscription: Any = None
        self._policies = (ReliabilityPolicy.RELIABLE, DurabilityPolicy.VOLATILE)
        self.topic, self.kind = node.resolve_topic_name(name), kind
        self.publishers = 0

    @property
    def reliability(self) -> str:
        return str(self._policies[0].name.lower())

    def match_publishers(self) -> None:
        """Take the publishers' type, and ask for the most that every one of them offers.

        Best effort loses most large clouds, and reliable hears nothing from a best-effort driver.
        """
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        kinds = sorted({info.topic_type for info in publishers})
        kind = self.kind if self.kind in kinds else next(filter(_can_read, kinds), self.kind)
        policies = self._policies
        if offers := [info.qos_profile for info in publishers if info.topic_type == kind]:
            reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
            kept = all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
            policies = (
                ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                DurabilityPolicy.TRANSIENT_LOCAL if kept else DurabilityPolicy.VOLATILE,
            )
        self.publishers = len(offers)
        if self._subscription is not None and (kind, policies) == (self.kind, self._policies):
            return
        self.close()
        self.kind, self._policies = kind, policies
        on_message = partial(self._on_message, self.topic, kind)
        self._subscription = self._node.create_subscription(
            message_class(kind),
            self._name,
            lambda raw: on_message(raw),
            QoSProfile(depth=_DEPTH, reliability=policies[0], durability=policies[1]),
            event_callbacks=SubscriptionEventCallbacks(
                message_lost=lambda event: self._on_loss(event.total_count_change),
                use_default_callbacks=False,
            ),
            raw=True,
        )

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None


class Intake:
    """Hears the sensors' topics, and the CameraInfo of those that turn out to have images."""

    def __init__(
        self, node: Node, names: list[str], on_message: _OnMessage, on_loss: Callable[[int], None]
    ) -> None:
        self._node, self._on_message = node, on_message
        sensors = (_Subscription(node, name, CLOUD, on_message, on_loss) for name in names)
        self._sensors = {sensor.topic: sensor for sensor in sensors}
        self._calibrations: dict[str, _Subscription] = {}
        self.topics = list(self._sensors)

    @property
    def reliability(self) -> str:
        """The least of any sensor's."""
        return min(sensor.reliability for sensor in self._sensors.values())

    def count_publishers(self, topic: str) -> int:
        return self._sensors[topic].publishers

    def match_publishers(self) -> None:
        for sensor in self._sensors.values():
            sensor.match_publishers()
        if images := [topic for topic, sensor in self._sensors.items() if sensor.kind == IMAGE]:
            graph = self._node.get_topic_names_and_types()
            available = [name for name, kinds in graph if CAMERA_INFO in kinds]
            for name in {name for topic in images for name in info_topics(topic, available)}:
                if name not in self._calibrations:
                    subscription = _Subscription(self._node, name, CAMERA_INFO, self._on_message)
                    self._calibrations[name] = subscription
        for calibration in self._calibrations.values():
            calibration.match_publishers()

    def explain_silence(self) -> str:
        kinds = {
            name: {info.topic_type for info in self._node.get_publishers_info_by_topic(name)}
            for name, _ in self._node.get_topic_names_and_types()
        }
        return "; ".join(
            _explain_silence(topic, kinds, sensor.reliability)
            for topic, sensor in self._sensors.items()
        )

    def close(self) -> None:
        for subscription in (*self._sensors.values(), *self._calibrations.values()):
            subscription.close()


def _can_read(kind: str) -> bool:
    """rclpy subscribes only to a type that is installed."""
    with suppress(ConfigError, AttributeError):
        return sensor_messages.is_readable(kind) and message_class(kind) is not None
    return False


def _explain_silence(topic: str, published: dict[str, set[str]], reliability: str) -> str:
    """Say why nothing comes on `topic`, given the types that are published on each topic."""
    own = published.get(topic, set())
    if any(map(_can_read, own)):
        advice = LOSS_ADVICE if reliability == "best_effort" else "check the sensor"
        return f"no clouds on {topic}, though it has a publisher; if that is sending, {advice}"
    if COMPRESSED in own:
        return (
            f"no clouds on {topic}: its type is not installed; apt install "
            "ros-$ROS_DISTRO-point-cloud-interfaces"
        )
    clouds = sensor_messages.sensor_topics(
        [
            name
            for name, kinds in sorted(published.items())
            if any(_can_read(kind) and (kind != IMAGE or "depth" in name) for kind in kinds)
        ]
    )
    remedies = [sensor_messages.remedy(topic, kind) for kind in own]
    remedies += [f"set topic:= to one of {', '.join(clouds)}"] if clouds else []
    remedies += [
        f"{name} {_LIVOX_ADVICE}"
        for name, kinds in published.items()
        if any(kind.endswith("/CustomMsg") and not _can_read(kind) for kind in kinds)
    ]
    nothing = "no PointCloud2 topic exists; start the driver, and check ROS_DOMAIN_ID"
    return f"no clouds on {topic}: {'; '.join(filter(None, remedies)) or nothing}"
