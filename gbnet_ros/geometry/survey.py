"""One frame's geometry, from which each detector and labeller takes what it needs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gbnet_ros.arrays import Floats, Ints, Mask
from gbnet_ros.config import Config
from gbnet_ros.geometry.body import BodyFilter
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.cropping import crop
from gbnet_ros.geometry.overview import Overview, nearest_slots, take_overview
from gbnet_ros.geometry.scene import Z_UP, Ground, Scene, find_clusters, find_ground, level_scene
from gbnet_ros.geometry.surfaces import components, find_surfaces
from gbnet_ros.geometry.tabletop import find_objects


@dataclass(frozen=True)
class Survey:
    scene: Scene
    ground: Ground
    config: Config
    body_filter: BodyFilter = field(default_factory=BodyFilter)
    _overviews: dict[tuple[int, float], Overview] = field(default_factory=dict)

    @classmethod
    def of(cls, xyz: Floats, config: Config, up: Floats = Z_UP) -> "Survey":
        """Survey a lone cloud, with no transforms and no past."""
        scene = level_scene(xyz, config, up)
        return cls(scene, find_ground(scene, config), config)

    @cached_property
    def allowed(self) -> Mask:
        """Which scene points may be part of an object."""
        mask = np.zeros(len(self.scene.points), bool)
        mask[crop(self.scene.points, np.flatnonzero(~self.ground.mask), self.config.crop)] = True
        if self.config.crop.find_body and self.scene.surfaces is None:
            mask[self.body_filter.find(self.scene.points, mask, self.scene.level)] = False
        return mask

    def clusters(self, left_out: Mask | bool = False) -> Clusters:
        """Cut what stands on the ground into clusters; in a room, without the points `left_out`."""
        scene, surfaces = self.scene, self.scene.surfaces
        if surfaces is None:
            return find_clusters(scene, self.ground, np.flatnonzero(self.allowed), self.config)
        if self.config.scene == "tabletop":
            ids = find_objects(surfaces, self.ground.mask, self.allowed, scene.level.eye)
        else:
            free = self.allowed & ~np.asarray(left_out)
            ids = components(surfaces.links_among(free), free, 1)
        return Clusters.group(
            scene.points, self.ground.heights, ids, self.config.clusters.min_points
        )

    def overview(self, count: int, voxel_m: float) -> Overview | None:
        """Return a scene network's input, or None if there is no surface to show it."""
        points, normals, _ = self._offered
        if len(points) and not self.scene.is_planar and (count, voxel_m) not in self._overviews:
            self._overviews[count, voxel_m] = take_overview(points, normals, count, voxel_m)
        return self._overviews.get((count, voxel_m))

    def slots(self, overview: Overview, voxel_m: float) -> Ints:
        """Return, for each scene point, the overview's slot that speaks for it, or -1."""
        points, normals, offered = self._offered
        return np.append(nearest_slots(points, normals, overview, voxel_m), -1)[offered]

    def picked(self, overview: Overview) -> Ints:
        """Return, for each of the overview's slots, a scene point that it stands for."""
        points, _, offered = self._offered
        rows = np.zeros(len(points) + 1, int)
        rows[offered] = np.arange(len(offered))
        return rows[overview.picks]

    @cached_property
    def _offered(self) -> tuple[Floats, Floats, Ints]:
        """The voxels and normals to pick from, and each scene point's among them, or -1.

        A room offers all but its stray voxels. A street offers all that stands on its ground.
        """
        if surfaces := self.scene.surfaces:
            solid = surfaces.solid
            numbers = np.where(solid, np.cumsum(solid) - 1, -1)
            return surfaces.points[solid], surfaces.normals[solid], numbers
        rows = np.flatnonzero(self.allowed)
        lift = np.array([0, 0, self.scene.level.height_m], np.float32)
        surfaces = find_surfaces(self.scene.points.take(rows, axis=0) - lift, self.config.voxel_m)
        numbers = np.full(len(self.allowed), -1, np.int32)
        numbers[rows] = surfaces.owners
        # Heights count from the ground beneath, so that a hill looks like a plain.
        totals = np.bincount(surfaces.owners, self.ground.heights[rows], len(surfaces.points))
        surfaces.points[:, 2] = totals / np.bincount(surfaces.owners, minlength=len(totals))
        return surfaces.points, surfaces.normals, numbers
