"""A LiDAR's view, outdoors or in."""

import numpy as np

from gbnet_ros.config import Config
from gbnet_ros.detection.split_proposals import add_split_proposals
from gbnet_ros.geometry.clusters import Clusters, connect
from gbnet_ros.geometry.surfaces import dense_surfaces, find_surfaces
from gbnet_ros.inference.scene_input import SceneSampler
from gbnet_ros.preprocess.environment import Environment, LevelEstimate, UpPrior
from gbnet_ros.preprocess.frame import Ground, LevelledCloud, PreprocessedFrame
from gbnet_ros.preprocess.ground import heights_above_ground
from gbnet_ros.preprocess.indoor_levelling import find_floor
from gbnet_ros.preprocess.levelling import cuts_a_room, find_level, with_last_level
from gbnet_ros.utils.arrays import Floats, Mask

_INDOOR_VOXEL_M = 0.06  # twice a depth camera's, as a LiDAR's returns are sparser


class Street(Environment):
    scale = 1.0
    voxel_m = 0.12
    surrounds_sensor = True
    no_ground_advice = (
        "no ground plane in view, so up is assumed: publish a transform from base_link to the "
        "sensor"
    )

    def estimate_level(self, points: Floats, sample: Floats, prior: UpPrior) -> LevelEstimate:
        level = find_level(sample, prior.up, known=prior.is_known)
        if hidden := cuts_a_room(level, sample):
            surfaces = dense_surfaces(points, _INDOOR_VOXEL_M)
            level = find_floor(surfaces, prior.up, known=prior.is_known)
        level = with_last_level(level, prior.last, keep_up=prior.is_known)
        return LevelEstimate(level, floor_is_hidden=hidden)

    def find_ground(self, cloud: LevelledCloud, config: Config) -> Ground:
        ground = config.ground
        heights = (
            cloud.points[:, 2].copy()  # With no floor to follow, the search would climb onto seats.
            if cloud.floor_is_hidden
            else heights_above_ground(cloud.points, ground.max_slope, ground.max_step_m)
        )
        # With no ground in view, the lowest points are the feet of things.
        has_ground = cloud.level.found or cloud.level.remembered
        return Ground(heights, (heights <= ground.thickness_m) & has_ground)

    def cluster(self, frame: PreprocessedFrame, chosen: Mask) -> Clusters:
        """Return the connected components, and after them the split proposals of some."""
        cell_m = frame.config.clusters.cell_m
        ids = connect(frame.points, frame.ground.heights, np.flatnonzero(chosen), cell_m)
        return add_split_proposals(frame.group(ids), cell_m / 2)

    def scene_sampler(self, frame: PreprocessedFrame) -> SceneSampler:
        """Offer all that stands on the ground."""
        rows = np.flatnonzero(frame.obstacles)
        lift = np.array([0, 0, frame.level.height_m], np.float32)
        surfaces = find_surfaces(frame.points.take(rows, axis=0) - lift, self.voxel_m)
        owners = np.full(len(frame.points), -1, np.int32)
        owners[rows] = surfaces.owners
        # Heights count from the ground beneath, so that a hill looks like a plain.
        totals = np.bincount(surfaces.owners, frame.ground.heights[rows], len(surfaces.points))
        surfaces.points[:, 2] = totals / np.bincount(surfaces.owners, minlength=len(totals))
        return SceneSampler(surfaces.points, surfaces.normals, owners, self.voxel_m)

    def needs_ground(self, up_is_known: bool) -> bool:
        return not up_is_known
