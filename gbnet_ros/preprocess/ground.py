"""Ground segmentation for a levelled LiDAR cloud. docs/ground.md explains the method."""

from functools import partial

import numpy as np

from gbnet_ros.config import GroundConfig
from gbnet_ros.preprocess.frame import Ground
from gbnet_ros.preprocess.ground_band import measure_heights
from gbnet_ros.preprocess.ground_drops import find_drops
from gbnet_ros.preprocess.ground_grid import polar_grid
from gbnet_ros.preprocess.ground_surface import follow_ground
from gbnet_ros.utils.arrays import Floats


def segment_ground(points: Floats, sensor_height_m: float, config: GroundConfig) -> Ground:
    """Take float32 points [N, 3], with z up and the origin on the ground under the sensor."""
    grid = polar_grid(points)
    patches = follow_ground(grid, sensor_height_m, config)
    heights, mask = measure_heights(points, grid, patches, config)
    below = np.less(heights, 0) & ~mask
    return Ground(heights, mask, below, partial(find_drops, points, grid, patches, config))
