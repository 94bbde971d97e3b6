"""A cloud made ready for detection: levelled, with its ground and its obstacles marked."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gbnet_ros.cloud import Sensors
from gbnet_ros.config import Config
from gbnet_ros.geometry.clusters import Clusters, connect
from gbnet_ros.geometry.level import Level
from gbnet_ros.geometry.surfaces import Surfaces
from gbnet_ros.inference.scene_input import SceneSampler
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

if TYPE_CHECKING:
    from gbnet_ros.preprocess.environment import Environment

_Value = TypeVar("_Value", bound=np.generic)


@dataclass(frozen=True, kw_only=True)
class LevelledCloud:
    """The M usable points, with z up and the origin on the ground under the sensor.

    A depth camera's cloud is dense, so each point here is then a voxel that stands for many.
    """

    points: Floats  # [M, 3], float32
    rows: Ints  # where the usable returns stand in the input cloud
    misses: Ints  # and where the rays that hit nothing, but were given a range, do
    level: Level
    surfaces: Surfaces | None = None  # the voxels, levelled too
    floor_is_hidden: bool = False  # as for a LiDAR among furniture
    is_planar: bool = False  # a 2D scan, all of whose returns are obstacles
    sensors: Sensors = field(default_factory=Sensors)  # of the input cloud, in its frame

    @property
    def eyes(self) -> Floats:
        """Where each sensor is in the levelled frame, [S, 3]."""
        if self.sensors.is_at_origin:
            return np.tile(self.level.eye, (len(self.sensors.starts), 1))
        offsets = self.sensors.origins @ self.level.rotation.T
        return (offsets + np.array([0, 0, self.level.height_m])).astype(np.float32)

    def sensor_ids(self) -> Ints:
        """Return the row of `eyes` from which each of the M points was seen."""
        ids = np.zeros(len(self.points), np.int32)
        if len(self.sensors.starts) > 1:
            ids[self.surfaces.owners if self.surfaces else slice(None)] = self.sensors.of(self.rows)
        return ids

    def scatter(self, values: NDArray[_Value], count: int) -> NDArray[_Value]:
        """Carry values [M] back to the input's `count` points. Unusable ones get 0."""
        result = np.zeros(count, values.dtype)
        _scatter(result, self.rows, values, self.surfaces.owners if self.surfaces else None)
        return result

    def gather(self, values: Ints) -> Ints:
        """Give each of the M points the value of an input point that it stands for."""
        result = np.empty(len(self.points), values.dtype)
        result[self.surfaces.owners if self.surfaces else slice(None)] = values[self.rows]
        return result


@dataclass(frozen=True)
class Ground:
    heights: Floats  # [M], of each point above the ground surface
    mask: Mask  # [M]
    below: Mask | None = None  # [M], late returns from under the surface, as off a wet road
    find_drops: Callable[[], Mask] | None = None

    @cached_property
    def drops(self) -> Mask:
        """Tell which points [M] are ground beyond a step down of more than `ground.drop_m`."""
        return self.mask & (self.find_drops() if self.find_drops else False)


@dataclass(frozen=True, kw_only=True)
class PreprocessedFrame(LevelledCloud):
    """What every detector and labeller starts from, at run time and in training."""

    ground: Ground
    noise: Ints  # the points that are airborne particles, or come from under the ground
    obstacles: Mask  # [M]: not ground, noise or the robot's body, and inside the crop box
    config: Config
    environment: "Environment"

    def clusters(self, excluded: Mask | bool = False) -> Clusters:
        """Cluster the obstacle points that are not `excluded`."""
        if excluded is False:
            return self._all_clusters
        return self._cluster(self.obstacles & ~np.asarray(excluded))

    @cached_property
    def _all_clusters(self) -> Clusters:
        """The point labeller and the detector share these."""
        return self._cluster(self.obstacles)

    def _cluster(self, chosen: Mask) -> Clusters:
        if self.is_planar:
            rows, cell_m = np.flatnonzero(chosen), self.config.clusters.cell_m
            return self.group(connect(self.points, self.ground.heights, rows, cell_m))
        return self.environment.cluster(self, chosen)

    def group(self, ids: Ints) -> Clusters:
        """Group the points by `ids` [M], without those of id -1 and groups that are too small."""
        # One scan line gives a leg or a far wall only a return or two.
        min_points = 1 if self.is_planar else self.config.clusters.min_points
        return Clusters.group(self.points, self.ground.heights, ids, min_points)

    @cached_property
    def scene_sampler(self) -> SceneSampler | None:
        """The source of a whole-scene network's input; None if there is no surface to show it."""
        sampler = None if self.is_planar else self.environment.scene_sampler(self)
        return sampler if sampler and len(sampler.points) else None


@kernel
def _scatter(target: NDArray[Any], rows: Ints, values: NDArray[Any], owners: Ints | None) -> None:
    for i in range(len(rows)):
        target[np.uint32(rows[i])] = values[np.uint32(i if owners is None else owners[i])]
