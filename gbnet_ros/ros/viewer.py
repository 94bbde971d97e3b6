"""Starts RViz in the sensor's frame, which only the first result can tell."""

import os
import shutil
import signal

import rclpy
from rclpy.node import Node

from gbnet_ros.errors import ConfigError
from gbnet_ros.io.messages import OUTPUTS
from gbnet_ros.resources import share
from gbnet_ros.ros.process import message_class, ros_process


def open_rviz(ros_arguments: list[str]) -> None:
    """Become RViz. Its topics are relative, so a namespace in `ros_arguments` picks the node."""
    program = shutil.which("rviz2")
    if program is None:
        raise ConfigError("rviz2 is not installed: apt install ros-$ROS_DISTRO-rviz2")
    frames: list[str] = []
    with ros_process(ros_arguments) as stop:
        node = Node("gbnet_rviz")
        kind = message_class(OUTPUTS["detections"].kind)
        topic = node.create_subscription(
            kind, "gbnet/detections", lambda m: frames.append(m.header.frame_id), 1
        )
        node.get_logger().info(f"RViz opens at the first result on {topic.topic_name}")
        while not frames and not stop.is_set():
            rclpy.spin_once(node, timeout_sec=0.1)
        node.destroy_node()
    if frames:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        layout = str(share("config") / "gbnet.rviz")
        os.execv(program, [program, "-d", layout, "-f", frames[0] or "map", *ros_arguments])
