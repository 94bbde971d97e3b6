"""The output topics, built once for the node and for bags alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gbnet_ros.io import pointcloud2
from gbnet_ros.io.markers import markers
from gbnet_ros.io.types import CLOUD, msg, serialise
from gbnet_ros.palette import colour
from gbnet_ros.result import Legend, Result

LABEL_INFO = "vision_msgs/msg/LabelInfo"
_NO_COVARIANCE = np.zeros(36)
_STILL = msg.Vector3(0.0, 0.0, 0.0)


class Output(NamedTuple):
    kind: str
    build: Callable[[Result], Any]

    def serialise(self, result: Result) -> bytes:
        return serialise(self.build(result))


def detections(result: Result) -> Any:
    header, listed = pointcloud2.header_of(result.cloud), []
    for found in result.objects:
        pose = msg.Pose(msg.Point(*found.center), msg.Quaternion(*found.orientation))
        guess = msg.ObjectHypothesisWithPose(
            msg.ObjectHypothesis(found.name, found.score),
            msg.PoseWithCovariance(pose, _NO_COVARIANCE),
        )
        listed.append(
            msg.Detection3D(
                header, [guess], msg.BoundingBox3D(pose, msg.Vector3(*found.size)), str(found.id)
            )
        )
    return msg.Detection3DArray(header, listed)


def tracks(result: Result) -> Any:
    """The objects whose velocity is known."""
    known = [(found, found.velocity) for found in result.objects if found.velocity is not None]
    return msg.MultiDOFJointState(
        header=pointcloud2.header_of(result.cloud),
        joint_names=[str(found.id) for found, _ in known],
        transforms=[
            msg.Transform(msg.Vector3(*f.center), msg.Quaternion(*f.orientation)) for f, _ in known
        ],
        twist=[msg.Twist(msg.Vector3(*velocity), _STILL) for _, velocity in known],
        wrench=[],
    )


def point_colours(result: Result) -> np.ndarray:
    """Return 0xRRGGBB for each point: its part's colour if it has one, or else its label's."""
    by_label, by_part = (
        (np.array([colour(name) for name in names]) @ (1 << 16, 1 << 8, 1)).astype(np.uint32)
        for names in (result.legend.labels, result.legend.parts)
    )
    colours = by_label.take(result.labels)
    return (
        np.where(result.parts, by_part.take(result.parts), colours) if len(by_part) > 1 else colours
    )


def labeled_points(result: Result) -> Any:
    return pointcloud2.encode(
        result.cloud,
        rgb=point_colours(result).view(np.float32),
        label=result.labels,
        instance=result.instances,
        part=result.parts,
    )


def legends(legend: Legend, header: Any, threshold: float) -> dict[str, bytes]:
    """Return the latched topics, by name."""
    return {
        topic: serialise(
            msg.LabelInfo(
                header, [msg.VisionClass(*entry) for entry in enumerate(names)], threshold
            )
        )
        for topic, names in zip(LATCHED, (legend.labels, legend.parts), strict=True)
    }


LATCHED = ("label_info", "part_info")
#: What is published for each cloud, the most urgent first.
OUTPUTS = {
    "detections": Output("vision_msgs/msg/Detection3DArray", detections),
    "tracks": Output("sensor_msgs/msg/MultiDOFJointState", tracks),
    "markers": Output("visualization_msgs/msg/MarkerArray", markers),
    "labeled_points": Output(CLOUD, labeled_points),
}
