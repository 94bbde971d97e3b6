"""A depth camera in a room, ray cast by Open3D, with the noise and holes of real ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import open3d
from numpy.random import Generator
from scipy.ndimage import uniform_filter, zoom
from scipy.spatial.transform import Rotation

from gbnet_ros.datasets.sunrgbd import CLASSES
from gbnet_ros.datasets.truth import UNLABELLED, Coverage, Objects, PointLabels, Truth
from gbnet_ros.geometry.boxes import move_boxes, turn
from gbnet_ros.geometry.level import Level
from gbnet_ros.segmentation.semantics import SHELL
from gbnet_ros.utils.arrays import Floats, Ints

from .meshes import Meshes
from .room import Room

_SHOTS_PER_ROOM = 5
MIN_SEEN = 0.07  # A thing that shows less of itself than this is not to be found.
# The optical axes (right, down, forward) as columns, for a level camera that faces x.
_OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


@dataclass(frozen=True)
class Shot:
    """An organised cloud in the optical frame, and the truth about it."""

    xyz: Floats  # [rows * columns, 3], NaN in the holes
    owners: Ints  # [rows * columns], the thing that each pixel shows
    names: tuple[str, ...]  # [things]
    rotation: Floats  # from the optical frame to the room's axes
    boxes: Floats  # [things, 7], in the room's axes, about the camera
    seen: Floats  # [things]: the area seen of each, as a share of its box's outline

    def truth(self) -> Truth:
        """Return boxes and point labels in the optical frame. Barely seen things are optional."""
        rows = [n for n, name in enumerate(self.names) if name in CLASSES and self.seen[n]]
        level = Level(self.rotation[2], 0.0)
        boxes = move_boxes(self.boxes[rows], level.rotation @ self.rotation.T, 0)
        labels = np.where(np.isfinite(self.xyz[:, 0]), self.owners, len(self.names))
        return Truth(
            Objects.upright((self.names[n] for n in rows), boxes, level=level),
            PointLabels((*self.names, UNLABELLED), labels),
            Coverage(
                classes=CLASSES, optional=np.flatnonzero(self.seen[rows] <= MIN_SEEN).tolist()
            ),
        )


def photograph(
    meshes: Meshes, seed: tuple[int, ...], count: int, columns: int = 200
) -> Iterator[Shot]:
    """Yield `count` views of new rooms, a few of each, none of them nearly empty."""
    rng = np.random.default_rng([*seed, len(seed)])
    while count:
        camera = DepthCamera(Room(rng, meshes), columns)
        for _ in range(min(_SHOTS_PER_ROOM, count)):
            shot = camera.shoot(rng)
            if np.isfinite(shot.xyz[:, 0]).mean() > 0.3:
                count -= 1
                yield shot


class DepthCamera:
    def __init__(self, room: Room, columns: int = 200) -> None:
        self._room, self._columns, self.rows = room, columns, columns * 3 // 4
        vertices, triangles, owners, solids, count = [], [], [], [], 0
        for number, thing in enumerate(room.things):
            own = np.vstack([solid.vertices for solid in thing.solids])
            vertices.append(np.column_stack([turn(own, thing.yaw), own[:, 2]]) + thing.position)
            for solid in thing.solids:
                triangles.append(solid.triangles + count)
                count += len(solid.vertices)
                solids.append(len(solid.triangles))
                owners.append(number)
        self._solids, self._owners = np.repeat(np.arange(len(solids)), solids), np.array(owners)
        self._scene = open3d.t.geometry.RaycastingScene(1)
        self._scene.add_triangles(
            np.vstack(vertices).astype(np.float32), np.vstack(triangles).astype(np.uint32)
        )
        self._boxes = np.array([thing.box for thing in room.things])
        self._names = tuple(thing.name for thing in room.things)
        self._in_shell = np.isin(self._names, SHELL)

    def shoot(self, rng: Generator) -> Shot:
        """Look at some of the furniture, from a hand or a robot."""
        eye, rotation = self._pose(rng)
        focal = self._columns / 2 / np.tan(np.radians(rng.choice([58, 62, 70, 87]) / 2))
        v, u = np.mgrid[: self.rows, : self._columns].astype(np.float32)
        pixels = np.dstack([u - self._columns / 2, v - self.rows / 2, np.full_like(u, focal)])
        pixels /= np.float32(focal)
        # Edges are ragged, since a pixel's depth comes from a patch around it.
        aimed = pixels + rng.standard_normal(pixels.shape, np.float32) * np.array(
            (*[rng.uniform(0.0005, 0.002)] * 2, 0), np.float32
        )
        ways = aimed @ rotation.T.astype(np.float32)
        hits = self._scene.cast_rays(np.dstack([0 * ways + eye.astype(np.float32), ways]), 1)
        depth = hits["t_hit"].numpy().clip(max=99)
        solids = self._solids.take(hits["primitive_ids"].numpy(), mode="clip")
        owners = self._owners[solids]
        facing = np.abs(np.einsum("ijk,ijk->ij", hits["primitive_normals"].numpy(), ways))

        # Dark and shiny things return little, and so does all at a grazing angle.
        dull = (rng.random(len(self._owners)) < rng.uniform(0, 0.15)) & ~self._in_shell[
            self._owners
        ]
        signal = facing / (1 + depth / 4) - 0.3 * dull[solids] + self._blots(rng, 12) * 0.05
        kept = (signal > rng.uniform(-0.05, 0.09)) & (self._blots(rng, 7) < rng.uniform(1.3, 3.5))
        kept &= (depth > 0.45) & (depth < rng.choice([3.8, 5, 8, 10]))
        steps = np.abs(np.diff(depth, axis=1, prepend=depth[:, :1])) > 0.12
        kept &= ~(steps & (rng.random(depth.shape) < rng.uniform(0, 1.2)))
        flying = steps & (rng.random(depth.shape) < rng.choice([0, 0.25]))
        depth = np.where(flying, depth + rng.random() * (np.roll(depth, 1, 1) - depth), depth)
        if rng.random() < 0.3:  # A driver that smooths depth spins veils between near and far.
            depth = uniform_filter(depth.clip(max=12), int(rng.choice([2, 3])))
        xyz = pixels * np.where(kept, self._measure(depth, rng), np.nan)[..., None]

        boxes = move_boxes(self._boxes, np.eye(3), -eye)
        areas = np.bincount(owners[kept], (depth[kept] / focal) ** 2, len(boxes))
        outlines = np.sqrt(boxes[:, 3] * boxes[:, 4]) * boxes[:, 5]
        xyz = xyz.reshape(-1, 3).astype(np.float32)
        return Shot(xyz, owners.ravel(), self._names, rotation, boxes, areas / outlines.clip(0.01))

    def _measure(self, depth: Floats, rng: Generator) -> Floats:
        """Add the errors of structured light, stereo or time of flight, which grow with depth."""
        grain = rng.standard_normal(depth.shape, np.float32)
        kind, grain = rng.integers(3), grain * rng.choice([1, 1, 2])
        waves = self._blots(rng, 25) * rng.uniform(0, (0.0012, 0.003, 0.0004)[kind])
        bend = self._blots(rng, 3) * rng.uniform(0, 0.005)
        disparity = 1 / depth + waves + bend + grain * rng.uniform(0.0002, 0.0012)
        if kind == 0:
            disparity = np.round(disparity / 0.00285) * 0.00285
        return 1 / disparity.clip(0.02) + grain * rng.uniform(0, 0.004)

    def _blots(self, rng: Generator, across: int) -> Floats:
        """Return smooth noise over the image."""
        coarse = rng.standard_normal((across, across), np.float32)
        return _stretch(across, self.rows) @ coarse @ _stretch(across, self._columns).T

    def _pose(self, rng: Generator) -> tuple[Floats, Floats]:
        room = self._room
        weights = (
            np.array(
                [
                    {"clutter": 0.03 + 0.15 * np.prod(t.size), "chair": 0.5}.get(t.name, 1)
                    for t in room.things
                ]
            )
            * ~self._in_shell
            + 1e-6
        )
        for _ in range(30):
            target = self._boxes[rng.choice(len(weights), p=weights / weights.sum())]
            xy = rng.uniform(0.15, room.extent - 0.15)
            distance = np.hypot(*target[:2] - xy)
            wanted = (
                rng.uniform(0.9, 1.7) + target[3:5].max() * 0.3 < distance < rng.uniform(2.4, 5)
            )
            if wanted and room.is_free(np.array([*xy, 0, 0.25, 0.25, 1, 0])):
                break
        height = rng.uniform(0.95, 1.65) if rng.random() < 0.82 else rng.uniform(0.25, 2.2)
        yaw = np.arctan2(*(target[:2] - xy)[::-1]) + rng.normal(0, 0.2)
        pitch = np.arctan2(height - target[2], distance) + rng.normal(-0.05, 0.11)
        pitch = rng.normal(0, 0.12) if rng.random() < 0.12 else pitch
        turned = Rotation.from_euler("ZYX", (yaw, pitch, rng.normal(0, 0.04)))
        return np.array([*xy, height]), turned.as_matrix() @ _OPTICAL


@cache
def _stretch(few: int, many: int) -> Floats:
    return zoom(np.eye(few, dtype=np.float32), (many / few, 1), order=1)
