"""Convex solids, and the things that are built of them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from gbnet_ros.arrays import Floats


class Material(NamedTuple):
    stops: float = 1.0  # the share of rays that do not pass through
    echoes: float = 1.0  # the share of stopped rays that come back
    depth_m: float = 0.0  # mean free path inside, as in foliage


OPAQUE = Material()


class Solid(NamedTuple):
    planes: Floats  # [P, 4]: inside, normal @ point + offset <= 0
    vertices: Floats  # [V, 3]
    material: Material

    def moved(self, matrix: Floats, shift: ArrayLike) -> "Solid":
        normals = self.planes[:, :3] @ np.linalg.inv(matrix)
        planes = np.column_stack([normals, self.planes[:, 3] - normals @ np.asarray(shift)])
        return Solid(planes, self.vertices @ matrix.T + np.asarray(shift), self.material)


@dataclass
class Thing:
    """One object, built around the origin, on z = 0, facing x; `place` puts it in the world."""

    name: str
    solids: list[Solid]
    size: tuple[float, float, float] = (0.0, 0.0, 0.0)
    position: Floats = field(default_factory=lambda: np.zeros(3))
    yaw: float = 0.0
    speed_m_s: float = 0.0

    def place(self, x: float, y: float, z: float = 0.0, yaw: float = 0.0) -> "Thing":
        self.position, self.yaw = np.array([x, y, z]), yaw
        return self

    @property
    def velocity(self) -> Floats:
        return self.speed_m_s * np.array([np.cos(self.yaw), np.sin(self.yaw), 0.0])


def hull(vertices: ArrayLike, material: Material = OPAQUE) -> Solid:
    shape = ConvexHull(vertices)
    return Solid(np.unique(shape.equations.round(9), axis=0), shape.points, material)


def _ring(count: int, radius: float, z: float, phase: float = 0.0) -> Floats:
    angles = (np.arange(count) + phase) * 2 * np.pi / count
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), np.full(count, z)])


_CUBE = hull([(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)])
_ROD = hull(np.vstack([_ring(8, 1, 0), _ring(8, 1, 1)]))
_BALL = hull(
    np.vstack([_ring(7, r, z) for r, z in ((0.22, -0.5), (0.52, -0.17), (0.52, 0.17), (0.22, 0.5))])
)


def block(centre: ArrayLike, size: ArrayLike, material: Material = OPAQUE) -> Solid:
    return _CUBE.moved(np.diag(size), centre)._replace(material=material)


def ball(centre: ArrayLike, size: ArrayLike, material: Material = OPAQUE) -> Solid:
    return _BALL.moved(np.diag(size), centre)._replace(material=material)


def rod(start: ArrayLike, end: ArrayLike, radius: float, material: Material = OPAQUE) -> Solid:
    axis = np.subtract(end, start)
    across = np.linalg.svd(axis[None])[2][1:] * radius
    return _ROD.moved(np.vstack([across, axis]).T, start)._replace(material=material)
