"""A depth camera's view of things on a table."""

import numpy as np

from gbnet_ros.config import Config
from gbnet_ros.detection.tabletop import find_objects
from gbnet_ros.geometry.boxes import stand_on_plane
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.surfaces import dense_surfaces
from gbnet_ros.geometry.thinning import thin
from gbnet_ros.preprocess.environment import DepthEnvironment, LevelEstimate, UpPrior
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.preprocess.indoor_levelling import find_table
from gbnet_ros.preprocess.unseen_ground import with_last_level
from gbnet_ros.result import BACKGROUND
from gbnet_ros.utils.arrays import Floats, Mask

_FOOT_THICKNESSES = 3  # an object's foot is lost in the table's band, and a voxel or two above it
_RANGE_SAMPLE = 500
_STEPS_PER_M, _STEP_OFFSET = 3, 0.1  # voxels widen with range in steps, the first at 1 m
_MAX_COARSENESS = 2


class Tabletop(DepthEnvironment):
    scale = 10.0
    voxel_m = 0.0048
    background_label = BACKGROUND
    shows_unknown = True
    no_ground_advice = (
        "no supporting plane in view, so up is assumed: point the camera at the table"
    )

    def estimate_level(self, points: Floats, sample: Floats, prior: UpPrior) -> LevelEstimate:
        surfaces = dense_surfaces(points, self.voxel_m * _coarseness(points))
        level = find_table(surfaces, prior.up, known=prior.is_known)
        return LevelEstimate(
            with_last_level(level, prior.last, sample, keep_up=prior.is_known), surfaces
        )

    def cluster(self, frame: PreprocessedFrame, chosen: Mask) -> Clusters:
        ids = find_objects(self.surfaces(frame), frame.ground.mask, chosen, frame.level.eye)
        return frame.group(ids)

    def adjust_visible_boxes(self, boxes: Floats, config: Config) -> Floats:
        return stand_on_plane(boxes, _FOOT_THICKNESSES * config.ground.thickness_m)


def _coarseness(points: Floats) -> float:
    """A far table is too noisy for the finest voxels. Steps keep them the same between frames."""
    if not len(points):
        return 1.0
    distance_m = np.median(np.linalg.norm(points[thin(points, _RANGE_SAMPLE)], axis=1))
    stepped = np.floor(distance_m * _STEPS_PER_M) / _STEPS_PER_M + _STEP_OFFSET
    return float(np.clip(stepped, 1, _MAX_COARSENESS))
