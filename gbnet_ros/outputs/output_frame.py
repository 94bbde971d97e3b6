"""The frame that messages are in: the cloud's own, or `frames.fixed`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.result import Detection, Result, Vector
from gbnet_ros.utils.arrays import Floats


def quaternion(rotation: Floats) -> list[float]:
    """Return x, y, z, w by Shepperd's method. SciPy's takes a tenth of a millisecond."""
    (a, b, c), (d, e, f), (g, h, k) = rotation.tolist()
    multiples = (
        (1 + a - e - k, b + d, c + g, h - f),
        (b + d, 1 - a + e - k, f + h, c - g),
        (c + g, f + h, 1 - a - e + k, d - b),
        (h - f, c - g, d - b, 1 + a + e + k),
    )
    best = multiples[max(range(4), key=lambda i: multiples[i][i])]
    return [value / math.hypot(*best) for value in best]


@dataclass(frozen=True)
class OutputFrame:
    cloud: Cloud  # gives the header; its points are still the input's
    up: Floats
    matrix: Floats | None = None  # 4 x 4, from the input's frame; None if this is that frame

    @classmethod
    def of(cls, result: Result) -> "OutputFrame":
        """Without its transform a result stays in the cloud's frame, as its header then says."""
        frames = result.config.frames
        if not frames.publish_fixed or result.to_fixed is None:
            return cls(result.cloud, result.level.up)
        return cls.at(result, frames.fixed, result.to_fixed)

    @classmethod
    def at(cls, result: Result, frame_id: str, matrix: Floats) -> "OutputFrame":
        cloud = replace(result.cloud, frame_id=frame_id)
        return cls(cloud, matrix[:3, :3] @ result.level.up, matrix)

    def points(self, xyz: Floats) -> Floats:
        """Bring points [N, 3] here from the input's frame."""
        return xyz if self.matrix is None else xyz @ self.matrix[:3, :3].T + self.matrix[:3, 3]

    def moved_cloud(self) -> Cloud:
        """Return the input in this frame. Zeros, which stand for missing returns, become NaN."""
        if self.matrix is None:
            return self.cloud
        x, y, z = self.cloud.xyz.T
        with np.errstate(invalid="ignore"):
            xyz = self.points(self.cloud.xyz)
        xyz[(x == 0) & (y == 0) & (z == 0)] = np.nan
        return replace(self.cloud, xyz=xyz)

    def objects(self, objects: Sequence[Detection]) -> Sequence[Detection]:
        """Bring objects here from the input's frame, with their velocities."""
        if self.matrix is None or not objects:
            return objects
        rotation = self.matrix[:3, :3]
        (a, b, c), (d, e, f), (g, h, k) = rotation.tolist()

        def turned(vector: Vector | None) -> Vector | None:
            if vector is None:
                return None
            u, v, w = vector
            return a * u + b * v + c * w, d * u + e * v + f * w, g * u + h * v + k * w

        x, y, z, w = quaternion(rotation)
        product = [[w, z, -y, -x], [-z, w, x, -y], [y, -x, w, -z], [x, y, z, w]]
        centres = self.points(np.array([found.center for found in objects]))
        turns = np.array([found.orientation for found in objects]) @ product
        return [
            found._replace(
                center=tuple(centre),
                orientation=tuple(turn),
                velocity=turned(found.velocity),
                ground_velocity=turned(found.ground_velocity),
            )
            for found, centre, turn in zip(objects, centres.tolist(), turns.tolist(), strict=True)
        ]
