"""A cloud made ready for the networks: levelled, cropped, and cut into ground and clusters."""

from dataclasses import dataclass, replace

import numpy as np

from gbnet_ros.arrays import Floats, Ints, Mask, kernel
from gbnet_ros.config import Config
from gbnet_ros.geometry.clusters import Clusters, connect
from gbnet_ros.geometry.ground import heights_above_ground
from gbnet_ros.geometry.indoor_levelling import find_floor, find_table
from gbnet_ros.geometry.levelling import BASE_FRAME_M, SAMPLE, Level, cuts_a_room, find_level
from gbnet_ros.geometry.pieces import with_pieces
from gbnet_ros.geometry.planar import scan_plane_normal
from gbnet_ros.geometry.surfaces import Surfaces, dense_surfaces
from gbnet_ros.geometry.thinning import thin

_ROUGHNESS_PER_M2 = 0.002
_LIDAR_VOXEL_M = 0.06
Z_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Scene:
    """The usable points, with z up and the origin on the ground under the sensor.

    Indoors, where clouds are dense, each point here is a voxel that stands for many.
    """

    points: Floats  # [M, 3]
    rows: Ints  # where the usable points stand in the input cloud
    level: Level
    surfaces: Surfaces | None = None  # levelled too
    floor_is_hidden: bool = False  # as for a LiDAR among furniture
    is_planar: bool = False  # a 2D scan, all of whose returns are obstacles

    def scatter(self, values: Ints, count: int) -> Ints:
        """Carry values [M] back to the input's `count` points. Unusable ones get 0."""
        result = np.zeros(count, np.uint32)
        _scatter(result, self.rows, values, self.surfaces.owners if self.surfaces else None)
        return result

    def gather(self, values: Ints) -> Ints:
        """Give each of the M points the value of an input point that it stands for."""
        result = np.empty(len(self.points), values.dtype)
        result[self.surfaces.owners if self.surfaces else slice(None)] = values[self.rows]
        return result


@dataclass(frozen=True)
class Ground:
    heights: Floats  # [M], of each scene point above the surface
    mask: Mask  # [M]


def level_scene(
    xyz: Floats,
    config: Config,
    up: Floats = Z_UP,
    *,
    known: bool = False,
    last: Level | None = None,
) -> Scene:
    """Drop missing and out-of-range returns from [N, 3], and level the rest.

    With no ground in view, the `last` level of the same sensor stands.
    """
    xyz = np.require(xyz, np.float32, ["C", "A", "W"])
    points, rows = _in_range(xyz, config.crop.min_range_m, config.crop.max_range_m)
    surfaces, hidden = None, False
    sample = points[thin(points, SAMPLE)].astype(np.float64)
    if (normal := scan_plane_normal(sample, up)) is not None:
        level = Level(normal, -float(np.mean(sample @ normal)), found=False)
        _move(points, level.rotation.astype(np.float32), np.float32(level.height_m))
        return Scene(points, rows, level, floor_is_hidden=True, is_planar=True)
    if config.scene == "street":
        level = find_level(sample, up, known=known)
        if hidden := cuts_a_room(level, sample):
            level = find_floor(dense_surfaces(points, _LIDAR_VOXEL_M), up, known=known)
    else:
        surfaces = dense_surfaces(points, config.voxel_m * _coarseness(points, config))
        points = surfaces.points
        level = (find_floor if config.scene == "room" else find_table)(surfaces, up, known=known)
    if last and not level.found:
        # Walls and tops still give a room's up.
        turned = level if known or config.scene == "room" else last
        level = replace(turned, height_m=last.height_m, found=False, remembered=True)
    _move(points, level.rotation.astype(np.float32), np.float32(level.height_m))
    if surfaces:
        _move(surfaces.normals, level.rotation.astype(np.float32), np.float32(0))
        if level.height_m < BASE_FRAME_M:
            away = np.einsum("vk,vk->v", surfaces.normals, points - level.eye) > 0
            surfaces.normals[away] *= -1
    return Scene(points, rows, level, surfaces, hidden)


def _coarseness(points: Floats, config: Config) -> float:
    """A far table is too noisy for the finest voxels. Steps keep them the same between frames."""
    if config.scene != "tabletop" or not len(points):
        return 1.0
    distance_m = np.median(np.linalg.norm(points[thin(points, 500)], axis=1))
    return float(np.clip(np.floor(distance_m * 3) / 3 + 0.1, 1, 2))


def find_ground(scene: Scene, config: Config) -> Ground:
    ground = config.ground
    if scene.surfaces is None:
        heights = (
            scene.points[:, 2].copy()  # With no floor to follow, the search would climb onto seats.
            if scene.floor_is_hidden
            else heights_above_ground(scene.points, ground.max_slope, ground.max_step_m)
        )
        # With no ground in view, the lowest points are the feet of things.
        return Ground(
            heights, (heights <= ground.thickness_m) & (scene.level.found or scene.level.remembered)
        )
    # A floor or a table is one plane, which a depth camera bends and roughens with range.
    heights = scene.points[:, 2].copy()
    squares = np.einsum("nk,nk->n", scene.points[:, :2], scene.points[:, :2])
    near = np.abs(heights) <= ground.thickness_m + _ROUGHNESS_PER_M2 * squares
    return Ground(heights, near & scene.level.found)


def find_clusters(scene: Scene, ground: Ground, standing: Ints, config: Config) -> Clusters:
    """Return the clusters among a street's `standing` rows, and after them the pieces of some."""
    ids = connect(scene.points, ground.heights, standing, config.clusters.cell_m)
    if scene.is_planar:  # One scan line gives a leg or a far wall only a return or two.
        return Clusters.group(scene.points, ground.heights, ids, 1)
    clusters = Clusters.group(scene.points, ground.heights, ids, config.clusters.min_points)
    return with_pieces(clusters, config.clusters.cell_m / 2)


@kernel
def _scatter(target: Ints, rows: Ints, values: Ints, owners: Ints | None) -> None:
    for i in range(len(rows)):
        target[np.uint32(rows[i])] = values[np.uint32(i if owners is None else owners[i])]


@kernel
def _in_range(xyz: Floats, near_m: float, far_m: float) -> tuple[Floats, Ints]:
    points = np.empty((len(xyz), 3), np.float32)
    rows = np.empty(len(xyz), np.int32)
    near, far = np.float32(near_m**2), np.float32(far_m**2)
    kept = np.uint32(0)
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        points[kept, 0], points[kept, 1], points[kept, 2], rows[kept] = x, y, z, i
        square = x * x + y * y + z * z
        kept = np.uint32(kept + ((square > near) & (square <= far)))  # false for NaN and zero
    return points[:kept], rows[:kept]


@kernel
def _move(points: Floats, rotation: Floats, lift: np.float32) -> None:
    (a, b, c), (d, e, f), (g, h, k) = rotation[0], rotation[1], rotation[2]
    flat = points.reshape(-1)
    for i in range(len(points)):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        flat[3 * i] = a * x + b * y + c * z
        flat[3 * i + 1] = d * x + e * y + f * z
        flat[3 * i + 2] = g * x + h * y + k * z + lift
