"""The ROS 2 node: the only place that imports rclpy."""

__all__ = ["load", "main", "player", "process", "viewer"]
