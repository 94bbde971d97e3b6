"""The output topics, built once for the node and for bags alike."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.io import pointcloud2
from gbnet_ros.io.types import CLOUD, DETECTIONS, GRID, msg, serialise
from gbnet_ros.outputs import cdr
from gbnet_ros.outputs.covariance import pose_covariances
from gbnet_ros.outputs.grid import grid
from gbnet_ros.outputs.grid_memory import GridMemory
from gbnet_ros.outputs.markers import markers
from gbnet_ros.outputs.obstacles import obstacle_points
from gbnet_ros.outputs.output_frame import OutputFrame
from gbnet_ros.outputs.palette import ID_COLOURS, colour
from gbnet_ros.result import UNKNOWN, Legend, Result
from gbnet_ros.utils.arrays import Floats

_STILL = msg.Vector3(0.0, 0.0, 0.0)
_HYPOTHESIS_AND_BOX = struct.Struct("<8d288s10d")  # score, pose, covariance; the box's pose, size


class Output(NamedTuple):
    kind: str
    serialise: Callable[[Result], bytes]


def detections(result: Result) -> bytes:
    frame = OutputFrame.of(result)
    objects = frame.objects(result.objects)
    return boxes(frame.cloud, objects, pose_covariances(objects, frame.up))


def boxes(
    cloud: Cloud, objects: Sequence[tuple[Any, ...]], covariances: Floats | None = None
) -> bytes:
    """Return a Detection3DArray with the cloud's header. Objects are laid out as `Detection`."""
    message, header = cdr.Message(), cdr.header(cloud)
    message += header + cdr.count(len(objects))
    opening = header + cdr.count(1)
    for row, (number, name, score, center, size, orientation, *_) in enumerate(objects):
        message += opening + cdr.string(name)
        pose = center + orientation
        covariance = b"" if covariances is None else covariances[row].tobytes()
        message.doubles(
            _HYPOTHESIS_AND_BOX.pack(score, *pose, covariance, *pose, *size)
            + cdr.string(str(number))
        )
    return bytes(message)


def tracks(result: Result) -> bytes:
    """The objects whose velocity is known."""
    frame = OutputFrame.of(result)
    known = [(f, f.velocity) for f in frame.objects(result.objects) if f.velocity is not None]
    state = msg.MultiDOFJointState(
        header=pointcloud2.header_of(frame.cloud),
        joint_names=[str(found.id) for found, _ in known],
        transforms=[
            msg.Transform(msg.Vector3(*f.center), msg.Quaternion(*f.orientation)) for f, _ in known
        ],
        twist=[msg.Twist(msg.Vector3(*velocity), _STILL) for _, velocity in known],
        wrench=[],
    )
    return serialise(state)


def point_colours(result: Result) -> np.ndarray:
    """Return 0xRRGGBB for each point: its part's colour if it has one, or else its label's."""
    by_label, by_part = (
        _packed([colour(name) for name in names])
        for names in (result.legend.labels, result.legend.parts)
    )
    colours = by_label.take(result.labels)
    if UNKNOWN in result.legend.salient:  # Nameless objects are told apart by their ids.
        nameless = result.is_labelled(UNKNOWN)
        colours[nameless] = _packed(ID_COLOURS).take(result.instances[nameless], mode="wrap")
    return (
        np.where(result.parts, by_part.take(result.parts), colours) if len(by_part) > 1 else colours
    )


def _packed(colours: Sequence[tuple[int, ...]]) -> np.ndarray:
    return (np.array(colours) @ (1 << 16, 1 << 8, 1)).astype(np.uint32)


def labeled_points(result: Result) -> bytes:
    cloud = pointcloud2.encode(
        OutputFrame.of(result).moved_cloud(),
        rgb=point_colours(result).view(np.float32),
        label=result.labels,
        instance=result.instances,
        part=result.parts,
    )
    return serialise(cloud)


def legends(legend: Legend, header: Any, threshold: float) -> dict[str, bytes]:
    """Return the latched topics, by name."""
    return {
        topic: label_info(names, header, threshold)
        for topic, names in zip(LATCHED, (legend.labels, legend.parts), strict=True)
    }


def label_info(names: Sequence[str], header: Any, threshold: float) -> bytes:
    return serialise(
        msg.LabelInfo(header, [msg.VisionClass(*e) for e in enumerate(names)], threshold)
    )


LATCHED = ("label_info", "part_info")
#: What is published for each cloud, the most urgent first.
OUTPUTS = {
    "detections": Output(DETECTIONS, detections),
    "obstacle_points": Output(CLOUD, obstacle_points),
    "grid": Output(GRID, grid),
    "tracks": Output("sensor_msgs/msg/MultiDOFJointState", tracks),
    "markers": Output("visualization_msgs/msg/MarkerArray", markers),
    "labeled_points": Output(CLOUD, labeled_points),
}


def sequence_outputs() -> dict[str, Output]:
    """Return `OUTPUTS` for the successive results of one sensor, whose grid has a memory."""
    return OUTPUTS | {"grid": Output(GRID, partial(grid, memory=GridMemory()))}
