"""The levelled frame: z is up, and the origin is on the ground under the sensor."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from gbnet_ros.utils.arrays import Floats

#: An origin nearer than this to a floor or table is a robot's base or the world's, not a sensor.
BASE_FRAME_M = 0.08
#: The height at which indoor robots usually carry a camera, for when it cannot be measured.
USUAL_HEIGHT_M = 1.2
Z_UP = np.array([0.0, 0.0, 1.0])
_STEEP_AXIS_COSINE = 0.9  # an x axis this close to vertical cannot say where ahead is


@dataclass(frozen=True)
class Level:
    """The ground plane in the cloud's frame: `up @ point + height_m` is a point's height."""

    up: Floats
    height_m: float
    found: bool = True
    remembered: bool = False  # not found in this cloud, but in an earlier one
    #: The log-odds of this plane against all others, with what earlier clouds have shown.
    confidence: float = np.inf
    #: Where the sensor is, if the cloud's frame is a map's. Heights then count `point - origin`.
    origin: Floats = field(default_factory=lambda: np.zeros(3))

    def levelled(self, xyz: Floats) -> Floats:
        """Take points [N, 3] from the cloud's frame to the levelled one."""
        return (xyz - self.origin) @ self.rotation.T + (0, 0, self.height_m)

    @property
    def foot(self) -> Floats:
        """The levelled frame's origin, in the cloud's frame."""
        return self.origin - self.height_m * self.up

    @property
    def eye(self) -> Floats:
        """Where the sensor is in the levelled frame; for a base frame's cloud, a guess."""
        height_m = self.height_m if self.height_m >= BASE_FRAME_M else USUAL_HEIGHT_M
        return np.array([0, 0, height_m], np.float32)

    @property
    def rotation(self) -> Floats:
        """The matrix that turns the cloud's frame into the levelled one."""
        ahead = np.eye(3)[0 if abs(self.up[0]) < _STEEP_AXIS_COSINE else 2]
        ahead = ahead - (ahead @ self.up) * self.up
        ahead /= np.linalg.norm(ahead)
        return np.array([ahead, np.cross(self.up, ahead), self.up])


def posed(boxes: Floats, level: Level) -> Floats:
    """Take levelled boxes [K, 7] to the cloud's frame, as centre, size and quaternion [K, 10]."""
    rotation = level.rotation
    x, y, z, w = Rotation.from_matrix(rotation.T).as_quat()
    # That quaternion times each box's (0, 0, sin, cos).
    turns = np.cos(boxes[:, 6:] / 2) * (x, y, z, w) + np.sin(boxes[:, 6:] / 2) * (y, -x, w, -z)
    return np.column_stack([boxes[:, :3] @ rotation + level.foot, boxes[:, 3:6], turns])
