"""Starting and stopping ROS in a process, and the types that its topics need."""

import importlib
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions

from gbnet_ros.errors import ConfigError
from gbnet_ros.utils.resources import share

TF_DEPTH = 100  # as in tf2_ros
SIGNAL_POLL_S = 0.2  # The longest that Ctrl-C waits.
_ROOMY_SHM_BYTES = 512 * 2**20  # Eight processes' worth of our profile's 64 MB segment.
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")


@contextmanager
def ros_process(arguments: list[str] | None = None) -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C and SIGTERM set. ROS stays up until the block ends."""
    stop = threading.Event()
    for number in _SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    _make_room_for_clouds()
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        reason = " ".join(str(error).split(", at ")[0].split())
        raise ConfigError(
            f"ROS cannot start ({reason}): check --ros-args and the parameter file"
        ) from error
    try:
        yield stop
    finally:
        # A launch forwards Ctrl-C, so a second signal often lands while Python exits.
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        rclpy.try_shutdown()


def _make_room_for_clouds() -> None:
    """Use our Fast DDS profile, unless the user has one or shared memory is scarce, as in Docker.

    With the default segment a cloud overwrites the small messages sent just before it, and they
    come again only after a heartbeat.
    """
    chosen = any(map(os.environ.get, _PROFILE_VARIABLES)) or any(
        Path().glob("DEFAULT_FAST*_PROFILES.xml")
    )
    if (
        not chosen
        and Path("/dev/shm").is_dir()
        and shutil.disk_usage("/dev/shm").free > _ROOMY_SHM_BYTES
    ):
        older = os.environ.get("ROS_DISTRO") in ("humble", "iron", "jazzy")
        os.environ[_PROFILE_VARIABLES[older]] = str(share("config") / "fastdds_large_clouds.xml")


def message_class(kind: str) -> Any:
    """Return rclpy's class for a type such as `vision_msgs/msg/LabelInfo`."""
    package, _, name = kind.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), name)
    except ImportError as error:
        raise ConfigError(
            f"{package} is not installed: apt install ros-$ROS_DISTRO-{package.replace('_', '-')}"
        ) from error


def latched(depth: int = 1) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
