"""Starts RViz on the sensor's view, which only the first result can tell."""

import shutil
import subprocess
import tempfile
from typing import Any

import numpy as np
import rclpy
import yaml
from rclpy.node import Node
from scipy.spatial.transform import Rotation

from gbnet_ros.errors import ConfigError
from gbnet_ros.evaluation.messages import read_objects
from gbnet_ros.geometry.level import Level
from gbnet_ros.io.types import DETECTIONS, TF, msg, serialise, time_of
from gbnet_ros.ros.process import SIGNAL_POLL_S, latched, message_class, ros_process
from gbnet_ros.utils.resources import share

_UPRIGHT_COSINE = 0.9  # A mount within 26° of level looks upright enough.
_STREET_VIEW_M = 38.0  # The camera's distance in the shipped layout.
_VIEW_PER_RADIUS = 2.5  # RViz's 45° field of view holds a sphere from about this many radii.
_MAX_SENSOR_MARGIN_M = 5.0  # The camera backs off by up to this, to show the sensor too.
_MIN_VIEW_M = 0.3  # A lone cup still fits.


def open_rviz(ros_arguments: list[str]) -> int:
    """Run RViz, and return its status. A namespace in `ros_arguments` picks the node."""
    program = shutil.which("rviz2")
    if program is None:
        raise ConfigError("rviz2 is not installed: apt install ros-$ROS_DISTRO-rviz2")
    heard: list[Any] = []
    with (
        ros_process(ros_arguments) as stop,
        tempfile.NamedTemporaryFile("w", suffix=".rviz") as layout,
    ):
        node = Node("gbnet_view")
        topic = node.create_subscription(
            message_class(DETECTIONS), "gbnet/detections", heard.append, 1
        )
        node.get_logger().info(f"RViz opens at the first result on {topic.topic_name}")
        while not heard and not stop.is_set():
            rclpy.spin_once(node, timeout_sec=SIGNAL_POLL_S)
        node.destroy_subscription(topic)
        if not heard:
            return 0
        frame, centres = _upright_frame(node, heard[0])
        yaml.safe_dump(_layout(centres), layout, sort_keys=False)
        layout.flush()
        with subprocess.Popen([program, "-d", layout.name, "-f", frame, *ros_arguments]) as rviz:
            while rviz.poll() is None:
                if stop.wait(SIGNAL_POLL_S):
                    rviz.terminate()
                    return 0
        return rviz.returncode


def _upright_frame(node: Node, message: Any) -> tuple[str, np.ndarray]:
    """Return a frame whose z is up, as RViz's camera needs, and the objects' centres in it.

    For an optical frame or a steep mount, that is a new child of the sensor's frame.
    """
    frame, poses = message.header.frame_id or "map", read_objects(message, "detections").poses
    up = np.array([0.0, -1, 0] if "optical" in frame else [0.0, 0, 1])
    up = Rotation.from_quat(poses[0, 6:]).apply([0, 0, 1]) if len(poses) else up
    if up[2] > _UPRIGHT_COSINE:
        return frame, poses[:, :3]
    rotation, child = Level(up, 0.0).rotation, f"{frame}_upright"
    turned = msg.Transform(
        msg.Vector3(0, 0, 0), msg.Quaternion(*Rotation.from_matrix(rotation.T).as_quat())
    )
    stamped = msg.TransformStamped(msg.Header(time_of(0), frame), child, turned)
    node.create_publisher(message_class(TF), "/tf_static", latched()).publish(
        serialise(msg.TFMessage([stamped]))
    )
    return child, poses[:, :3] @ rotation.T


def _layout(centres: np.ndarray) -> Any:
    """Return the shipped layout, with its camera moved in on a room, a table or a far place."""
    layout = yaml.safe_load((share("config") / "gbnet.rviz").read_bytes())
    if len(centres):
        x, y, z = middle = np.median(centres, axis=0).tolist()
        spread_m, away_m = np.linalg.norm(centres - middle, axis=1).max(), float(np.hypot(x, y))
        margin_m = min(away_m, _MAX_SENSOR_MARGIN_M) + _MIN_VIEW_M
        distance_m = min(float(_VIEW_PER_RADIUS * spread_m + margin_m), _STREET_VIEW_M)
        if distance_m < _STREET_VIEW_M or away_m > _STREET_VIEW_M:
            view = {
                "Distance": distance_m,
                "Yaw": float(np.arctan2(-y, -x) % (2 * np.pi)),
                "Focal Point": {"X": x, "Y": y, "Z": z},
            }
            layout["Visualization Manager"]["Views"]["Current"] |= view
            axes = layout["Visualization Manager"]["Displays"][-1]
            for size in ("Length", "Radius"):
                axes[size] *= distance_m / _STREET_VIEW_M
    return layout
