"""Scans of scenes built of blocks, and the grids made of them."""

import numpy as np
from helpers import rotation, transform
from scipy.spatial.transform import Rotation

from gbnet_ros.cloud import Cloud
from gbnet_ros.io.pointcloud2 import field
from gbnet_ros.io.types import CLOUD, GRID, deserialise
from gbnet_ros.outputs.grid import grid
from gbnet_ros.outputs.obstacles import obstacle_points
from gbnet_training.simulation.rays import Things
from gbnet_training.simulation.rigs import PATTERNS, Pattern
from gbnet_training.simulation.solids import Thing, block

LEVEL = np.eye(3)
OPTICAL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], float)  # to x ahead and z up


def slab(x, y, z):
    """A block, by its extent along each axis."""
    low, high = np.array([x, y, z], float).T
    return Thing("slab", [block((0, 0, 0), high - low)], tuple(high - low)).place(*(low + high) / 2)


def ground(x=(-60, 60), y=(-60, 60), z=0):
    return slab(x, y, (-30, z))


def scan(things, eye, pattern="16 beams", turn=LEVEL, seed=0, noise_m=0.008):
    """Return the points in the frame of a sensor at `eye`, which `turn` takes to the world."""
    rng = np.random.default_rng(seed)
    rays = PATTERNS.get(pattern, pattern).rays(rng)
    ranges, owners = Things(things).cast(np.array(eye), rays @ turn.T, np.full(len(rays), 80.0))
    hit = (owners >= 0) & np.isfinite(ranges)
    return (rays[hit] * rng.normal(ranges[hit], noise_m)[:, None]).astype(np.float32)


def values_at(message, xyz):
    """Look up points [N, 3] of the grid's own frame, as RViz places it."""
    info, at, q = message.info, message.info.origin.position, message.info.origin.orientation
    local = Rotation.from_quat([q.x, q.y, q.z, q.w]).inv().apply(xyz - np.array([at.x, at.y, at.z]))
    i, j = np.floor(local[:, :2] / info.resolution).astype(int).T
    return np.asarray(message.data).reshape(info.height, info.width)[j, i]


def patch(x, y, z=0.0):
    """Points all over a level rectangle."""
    u, v = np.meshgrid(np.linspace(*x, 31), np.linspace(*y, 31))
    return np.column_stack([u.ravel(), v.ravel(), np.full(u.size, z)])


class View:
    """The planner's outputs for one scan, asked in the world's coordinates.

    With `up`, TF gives the mount, on a `base_link` at the world's origin.
    """

    def __init__(
        self, pipeline, things, eye, pattern="16 beams", turn=LEVEL, frame="lidar", up=False
    ):
        xyz = scan(things, eye, pattern, turn)
        if frame == "optical":
            xyz, turn = xyz @ OPTICAL.astype(np.float32), turn @ OPTICAL
        if up:
            pipeline.transforms.add(transform("base_link", frame, 0, eye, turn), static=True)
        self._eye, self._turn = np.array(eye), turn
        self.result = pipeline.process(Cloud(xyz, frame))
        self.grid = deserialise(grid(self.result), GRID)
        self.obstacles = points_of(self.result) @ turn.T + eye

    def cells(self, x, y):
        if self.grid.header.frame_id == "base_link":
            return values_at(self.grid, patch(x, y))
        return values_at(self.grid, (patch(x, y) - self._eye) @ self._turn)


def points_of(result):
    message = deserialise(obstacle_points(result), CLOUD)
    if not message.width:
        return np.zeros((0, 3))
    return np.column_stack([field(message, name)[0] for name in "xyz"])


TABLE = slab((0.4, 0.9), (-0.35, 0.35), (-0.03, 0))
CUP = slab((0.6, 0.68), (0, 0.08), (0, 0.1))


def look_at_table(things):
    """Return a depth camera's points, and its place and rotation."""
    eye, turn = np.array([0, 0, 0.6]), rotation(pitch=45)
    xyz = scan(things, eye, Pattern(200, 300, -25, 25, 70), turn, noise_m=0.0005)
    return xyz @ OPTICAL.astype(np.float32), eye, turn @ OPTICAL
