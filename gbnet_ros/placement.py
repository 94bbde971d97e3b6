"""What TF and a frame's name say of how a cloud lies in the world."""

from dataclasses import dataclass

import numpy as np

from gbnet_ros.arrays import Floats
from gbnet_ros.cloud import Cloud
from gbnet_ros.config import FrameConfig
from gbnet_ros.transforms import Transforms

_UPRIGHT_FRAMES = ("base_footprint", "base_link", "odom", "map")


@dataclass(frozen=True)
class Placement:
    up: Floats  # in the cloud's frame
    up_is_known: bool  # or else only expected
    to_fixed: Floats | None  # 4 x 4, into the frame to track in
    warnings: tuple[str, ...]


def place(cloud: Cloud, transforms: Transforms, config: FrameConfig, wait_s: float) -> Placement:
    def lookup(frame: str, wait_s: float = 0.0) -> Floats | None:
        return transforms.lookup(frame, cloud.frame_id, cloud.stamp_ns, wait_s) if frame else None

    to_fixed, to_level = lookup(config.fixed, wait_s), lookup(config.level, wait_s)
    warnings = tuple(
        f"no transform from '{cloud.frame_id}' to '{frame}' at the cloud's stamp: publish it, "
        f"or clear frames.{key}"
        for key, frame, found in (
            ("fixed", config.fixed, to_fixed),
            ("level", config.level, to_level),
        )
        if frame and found is None
    )
    chain = transforms.chain(cloud.frame_id)
    # The ancestors' names count with a robot's prefix too, as in robot1/base_link.
    upright = [f for name in _UPRIGHT_FRAMES for f in chain[1:] if f.rpartition("/")[2] == name]
    for matrix in (to_level, *map(lookup, upright), to_fixed):
        if matrix is not None:
            return Placement(matrix[2, :3], True, to_fixed, warnings)
    # A driver's own tree says how the sensor is built, but not how it is mounted.
    to_root = lookup(chain[-1])
    rotation, root = (
        (np.eye(3), cloud.frame_id) if to_root is None else (to_root[:3, :3], chain[-1])
    )
    return Placement(-rotation[1] if "optical" in root else rotation[2], False, to_fixed, warnings)
