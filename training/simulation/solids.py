"""Convex solids and meshes, and the things that are built of them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from gbnet_ros.utils.arrays import Floats, Ints


class Material(NamedTuple):
    stops: float = 1.0  # the share of rays that do not pass through
    echoes: float = 1.0  # the share of stopped rays that come back
    depth_m: float = 0.0  # mean free path inside, as in foliage


OPAQUE = Material()


class Solid(NamedTuple):
    """The LiDAR casts its rays against the planes, and the depth camera against the triangles."""

    planes: Floats  # [P, 4]: inside, normal @ point + offset <= 0. A mesh has none.
    vertices: Floats  # [V, 3]
    triangles: Ints  # [T, 3]
    material: Material

    def moved(self, matrix: Floats, shift: ArrayLike) -> "Solid":
        normals = self.planes[:, :3] @ np.linalg.inv(matrix)
        planes = np.column_stack([normals, self.planes[:, 3] - normals @ np.asarray(shift)])
        return self._replace(planes=planes, vertices=self.vertices @ matrix.T + np.asarray(shift))


@dataclass
class Thing:
    """One object, built around the origin, on z = 0, facing x; `place` puts it in the world."""

    name: str
    solids: list[Solid]
    size: tuple[float, ...] = (0.0, 0.0, 0.0)
    position: Floats = field(default_factory=lambda: np.zeros(3))
    yaw: float = 0.0
    speed_m_s: float = 0.0
    top_m: float = 0.0  # of furniture: the height of the surface that things are put on

    def place(self, x: float, y: float, z: float = 0.0, yaw: float = 0.0) -> "Thing":
        self.position, self.yaw = np.array([x, y, z]), yaw
        return self

    @property
    def box(self) -> Floats:
        return np.array([*self.position + (0, 0, self.size[2] / 2), *self.size, self.yaw])

    @property
    def velocity(self) -> Floats:
        return self.speed_m_s * np.array([np.cos(self.yaw), np.sin(self.yaw), 0.0])


def hull(vertices: ArrayLike, material: Material = OPAQUE) -> Solid:
    shape = ConvexHull(vertices)
    planes = np.unique(shape.equations.round(9), axis=0)
    return Solid(planes, shape.points, shape.simplices, material)


def mesh(vertices: Floats, triangles: Ints) -> Solid:
    return Solid(np.zeros((0, 4)), vertices, triangles, OPAQUE)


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
