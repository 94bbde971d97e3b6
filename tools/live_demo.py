"""Play a bag through the real node, and print what a subscriber receives: live_demo.py BAG."""

import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import rclpy
from rclpy.node import Node

from gbnet_ros.outputs.messages import OUTPUTS
from gbnet_ros.ros.process import message_class, ros_process


def main() -> None:
    programs = Path(sys.executable).parent
    received = []

    def show(message: Any) -> None:
        names = Counter(found.results[0].hypothesis.class_id for found in message.detections)
        received.append(message.header.stamp.sec + message.header.stamp.nanosec / 1e9)
        print(
            f"{received[-1]:5.1f} s  "
            f"{', '.join(f'{n} {name}' for name, n in sorted(names.items()))}"
        )

    with ros_process([]) as stop:
        listener = Node("gbnet_listener")
        listener.create_subscription(
            message_class(OUTPUTS["detections"].kind), "/gbnet/detections", show, 50
        )
        node = subprocess.Popen([programs / "gbnet_node", "--ros-args", "-p", "frames.fixed:=odom"])
        player = subprocess.Popen([programs / "gbnet", "play", sys.argv[1]])
        while player.poll() is None and node.poll() is None and not stop.is_set():
            rclpy.spin_once(listener, timeout_sec=0.1)
        for process in (player, node):
            process.terminate()
            process.wait()
    if not received:
        sys.exit("no detections arrived: see the node's log above")
    print(f"{len(received)} results arrived from the node, over DDS.")


if __name__ == "__main__":
    main()
