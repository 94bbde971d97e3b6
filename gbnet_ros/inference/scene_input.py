"""A whole-scene network's input. This is part of the bundle format, and training uses it too."""

from dataclasses import dataclass, field

import numpy as np

from gbnet_ros.geometry.boxes import turn
from gbnet_ros.geometry.sampling import farthest_points, nearest_picks
from gbnet_ros.utils.arrays import Floats, Ints

CHANNELS = 6  # x, y, z and the normal
# Far and high surfaces are large and plain, so sampling takes them for smaller than they are.
_NEAR_VOXELS = 130  # Beyond this many voxel widths from the sensor, samples thin out.
_HEIGHT_WEIGHT = 3  # Height counts as this much range, above the same fraction of that distance,
_HEIGHT_SQUEEZE = 0.2  # and is squeezed too.
_LIFT_VOXELS = 2.5  # A step along the normal keeps the two faces of a corner apart.


@dataclass(frozen=True)
class SceneInput:
    """Levelled points and normals, turned so that the walls lie along the axes."""

    points: Floats  # [N, 6]; any prefix of it is spread over the whole scene
    picks: Ints  # [N], their rows among the voxels that were sampled
    yaw: float  # from these axes to the levelled frame's


@dataclass(frozen=True)
class SceneSampler:
    """Samples a frame's voxels for its networks, and carries their answers back to its points."""

    points: Floats  # [V, 3]
    normals: Floats  # [V, 3]
    owners: Ints  # [M], the voxel of each of the frame's points, or -1
    voxel_m: float
    _samples: dict[int, SceneInput] = field(default_factory=dict)

    def sample(self, count: int) -> SceneInput:
        if count not in self._samples:
            self._samples[count] = sample_scene(self.points, self.normals, count, self.voxel_m)
        return self._samples[count]

    def nearest_slots(self, scene: SceneInput) -> Ints:
        """Return [M]: for each point, the nearest of the sample's N that faces its way, or -1."""
        lifted = self.points + np.float32(_LIFT_VOXELS * self.voxel_m) * self.normals
        slots = nearest_picks(lifted, np.array([0, len(lifted)]), scene.picks[None])
        return np.append(slots, -1)[self.owners]

    def sampled_rows(self, scene: SceneInput) -> Ints:
        """Return [N]: for each of the sample's points, a point of the frame that it stands for."""
        rows = np.zeros(len(self.points) + 1, int)
        rows[self.owners] = np.arange(len(self.owners))
        return rows[scene.picks]


def sample_scene(points: Floats, normals: Floats, count: int, voxel_m: float) -> SceneInput:
    """Take `count` of the levelled voxels [V, 3], V > 0, by farthest-point sampling."""
    near_m = np.float32(_NEAR_VOXELS * voxel_m)
    distance = np.hypot(points[:, 0], points[:, 1])
    high = (points[:, 2] - near_m / _HEIGHT_WEIGHT).clip(0)
    shrunk = points / np.sqrt(1 + (distance + _HEIGHT_WEIGHT * high) / near_m)[:, None]
    shrunk[:, 2] -= _HEIGHT_SQUEEZE * high
    picks = farthest_points(shrunk, np.array([0, len(points)]), count)[0]
    picked = np.stack([points.take(picks, axis=0), normals.take(picks, axis=0)], axis=1)
    walls = np.angle(((picked[:, 1, 0] + 1j * picked[:, 1, 1]) ** 4).sum()) / 4
    x, y = picked[:, 0, :2].mean(0)
    yaw = float(walls + np.round((np.arctan2(y, x) - walls) / (np.pi / 2)) * np.pi / 2)
    picked[..., :2] = turn(picked[..., :2], -yaw)
    return SceneInput(picked.reshape(count, CHANNELS), picks, yaw)
