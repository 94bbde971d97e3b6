"""A cloud subscription whose QoS follows its publishers, and that can say why it is silent."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks

from gbnet_ros.io.recordings import LIVOX_ADVICE
from gbnet_ros.io.types import CLOUD
from gbnet_ros.ros.process import message_class

TOPIC = "points"
# The executor empties this queue at once. What DDS drops from a full one cannot be counted.
_DEPTH = 10
LOSS_ADVICE = (
    "large best-effort clouds overflow Fast DDS: start the driver with "
    "FASTRTPS_DEFAULT_PROFILES_FILE "
    "set to gbnet_ros's config/fastdds_large_clouds.xml, or make it reliable"
)


class Intake:
    def __init__(
        self, node: Node, on_cloud: Callable[[bytes], None], on_loss: Callable[[int], None]
    ) -> None:
        self._node, self._on_cloud, self._on_loss = node, on_cloud, on_loss
        self._subscription: Any = None
        self._policies = (ReliabilityPolicy.RELIABLE, DurabilityPolicy.VOLATILE)
        self.topic = node.resolve_topic_name(TOPIC)
        self.match_publishers()

    @property
    def reliability(self) -> str:
        return str(self._policies[0].name.lower())

    def match_publishers(self) -> None:
        """Ask for the most that every publisher offers.

        Best effort loses most large clouds, and reliable hears nothing from a best-effort driver.
        """
        policies = self._policies
        if offers := [info.qos_profile for info in self._publishers()]:
            reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
            kept = all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
            policies = (
                ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                DurabilityPolicy.TRANSIENT_LOCAL if kept else DurabilityPolicy.VOLATILE,
            )
        if self._subscription is not None and policies == self._policies:
            return
        self.close()
        self._policies = policies
        self._subscription = self._node.create_subscription(
            message_class(CLOUD),
            TOPIC,
            lambda raw: self._on_cloud(raw),
            QoSProfile(depth=_DEPTH, reliability=policies[0], durability=policies[1]),
            event_callbacks=SubscriptionEventCallbacks(
                message_lost=lambda event: self._on_loss(event.total_count_change),
                use_default_callbacks=False,
            ),
            raw=True,
        )

    def explain_silence(self) -> str:
        kinds = {
            name: {info.topic_type for info in self._node.get_publishers_info_by_topic(name)}
            for name, _ in self._node.get_topic_names_and_types()
        }
        return _explain_silence(self.topic, kinds, self.reliability)

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def _publishers(self) -> list[Any]:
        return [
            info
            for info in self._node.get_publishers_info_by_topic(self.topic)
            if info.topic_type == CLOUD
        ]


def _explain_silence(topic: str, published: dict[str, set[str]], reliability: str) -> str:
    """Say why nothing comes on `topic`, given the types that are published on each topic."""
    if CLOUD in published.get(topic, ()):
        advice = LOSS_ADVICE if reliability == "best_effort" else "check the sensor"
        return f"no clouds on {topic}, though it has a publisher; if that is sending, {advice}"
    clouds = [
        name
        for name, kinds in sorted(published.items())
        if CLOUD in kinds and not name.endswith("/labeled_points")
    ]
    remedies = [f"set topic:= to one of {', '.join(clouds)}"] if clouds else []
    remedies += [
        f"{name} {LIVOX_ADVICE}"
        for name, kinds in published.items()
        if any(k.endswith("/CustomMsg") for k in kinds)
    ]
    nothing = "no PointCloud2 topic exists; start the driver, and check ROS_DOMAIN_ID"
    return f"no clouds on {topic}: {'; '.join(remedies) or nothing}"
