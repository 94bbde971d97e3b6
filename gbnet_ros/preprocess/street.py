"""A LiDAR's view, outdoors or in."""

import numpy as np

from gbnet_ros.config import Config
from gbnet_ros.detection.low_returns import NETWORK_FLOOR_M, connect_standing
from gbnet_ros.detection.split_proposals import add_split_proposals
from gbnet_ros.geometry.clusters import Clusters, connect
from gbnet_ros.geometry.surfaces import find_surfaces
from gbnet_ros.inference.scene_input import SceneSampler
from gbnet_ros.preprocess.environment import Environment, LevelEstimate, UpPrior
from gbnet_ros.preprocess.frame import Ground, LevelledCloud, PreprocessedFrame
from gbnet_ros.preprocess.ground import segment_ground
from gbnet_ros.preprocess.levelling import find_level
from gbnet_ros.utils.arrays import Floats, Mask


class Street(Environment):
    scale = 1.0
    voxel_m = 0.12
    surrounds_sensor = True
    clusters_lack_feet = True
    no_ground_advice = (
        "no ground plane in view, so up is assumed: publish a transform from base_footprint to "
        "the sensor"
    )

    def estimate_level(self, points: Floats, sample: Floats, prior: UpPrior) -> LevelEstimate:
        return find_level(points, sample, prior)

    def find_ground(self, cloud: LevelledCloud, config: Config) -> Ground:
        has_ground = cloud.level.found or cloud.level.remembered
        if has_ground and not cloud.floor_is_hidden:
            return segment_ground(cloud.points, float(cloud.eyes[:, 2].max()), config.ground)
        # With no floor to follow, the search would climb onto seats. And with no ground in view,
        # the lowest points are the feet of things.
        heights = cloud.points[:, 2].clip(0)
        thickness_m = max(config.ground.thickness_m, config.ground.max_thickness_m)
        return Ground(heights, (heights <= thickness_m) & has_ground)

    def cluster(self, frame: PreprocessedFrame, chosen: Mask) -> Clusters:
        """Return the connected components, and after them the split proposals of some."""
        config, heights, rows = frame.config.clusters, frame.ground.heights, np.flatnonzero(chosen)
        ids = (
            connect_standing(frame.points, heights, rows, config)
            if frame.ground.mask.any()
            else connect(frame.points, heights, rows, config.cell_m)
        )
        return add_split_proposals(frame.group(ids), config.cell_m / 2)

    def scene_sampler(self, frame: PreprocessedFrame) -> SceneSampler:
        """Offer all that stands on the ground."""
        rows = np.flatnonzero(frame.obstacles & (frame.ground.heights > NETWORK_FLOOR_M))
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
