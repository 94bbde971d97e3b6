"""A depth camera's view of a room."""

from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.surfaces import components, dense_surfaces
from gbnet_ros.preprocess.environment import DepthEnvironment, LevelEstimate, UpPrior
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.preprocess.indoor_levelling import find_floor
from gbnet_ros.preprocess.overhead import find_floor_from_above
from gbnet_ros.preprocess.unseen_ground import with_last_level, with_transform
from gbnet_ros.utils.arrays import Floats, Mask


class Room(DepthEnvironment):
    scale = 2.0
    voxel_m = 0.03
    ground_label = "floor"
    no_ground_advice = (
        "no floor in view, so up and the camera's height are guessed: tilt the camera down, or "
        "publish a transform from base_footprint to it"
    )

    def estimate_level(self, points: Floats, sample: Floats, prior: UpPrior) -> LevelEstimate:
        surfaces = dense_surfaces(points, self.voxel_m)
        level = find_floor(surfaces, prior.up, known=prior.is_known)
        if not (level.found or prior.is_known):
            level = find_floor_from_above(surfaces, sample, prior) or level
        level = with_transform(level, prior, sample)
        # With the floor out of view, walls and table tops still give up.
        return LevelEstimate(with_last_level(level, prior.last, sample, keep_up=True), surfaces)

    def cluster(self, frame: PreprocessedFrame, chosen: Mask) -> Clusters:
        return frame.group(components(self.surfaces(frame).links_among(chosen), chosen, 1))
