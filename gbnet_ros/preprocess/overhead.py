"""The floor for a depth camera that looks straight down, and has no transform to say so."""

import numpy as np

from gbnet_ros.geometry.level import Level
from gbnet_ros.geometry.surfaces import Surfaces, components
from gbnet_ros.preprocess.environment import UpPrior
from gbnet_ros.preprocess.planes import find_planes
from gbnet_ros.preprocess.unseen_ground import SAME_HEIGHT_M, is_pierced
from gbnet_ros.utils.arrays import Floats

_MIN_SHARE = 0.4  # of the view
_FACING_COSINE = np.cos(np.radians(25))
_MIN_HEIGHT_M = 2.0  # A camera that looks down on people hangs above them.
_STANDING_M = 0.9  # Shelves, cabinets and screens stand out from a wall by less.
_MIN_VOXELS = 40  # a head and shoulders
_MIN_RISE_M = 0.4  # of one thing, seen from above: more than a lamp's depth
_RIM = 0.04  # of the view's width and height


def find_floor_from_above(surfaces: Surfaces, sample: Floats, prior: UpPrior) -> Level | None:
    """Return the plane that fills the view, if it cannot be a wall.

    What stands in front of a wall comes up from the edge of the view, or hangs down from it.
    Things that are far off the plane with the plane all around them must stand on it. Once that
    has been seen, the plane stays the floor while the camera keeps its place.
    """
    points = surfaces.points
    planes = find_planes(sample)[0]
    if not len(planes) or planes[0, 4] < _MIN_SHARE or planes[0, 3] < _MIN_HEIGHT_M:
        return None
    level, last = Level(planes[0, :3], float(planes[0, 3])), prior.last
    ahead = (points / np.linalg.norm(points, axis=1, keepdims=True)).mean(0)
    ahead /= np.linalg.norm(ahead)
    if not -ahead @ level.up > _FACING_COSINE or is_pierced(level, sample):
        return None
    if last and last.up @ level.up > 0.99 and abs(last.height_m - level.height_m) < SAME_HEIGHT_M:
        return level

    heights = points @ level.up + level.height_m
    standing = heights > _STANDING_M
    things = components(surfaces.links_among(standing), standing, _MIN_VOXELS)
    view = points @ np.array([prior.up, np.cross(ahead, prior.up)]).T / (points @ ahead)[:, None]
    low, high = view.min(0), view.max(0)
    at_rim = np.minimum(view - low, high - view) < _RIM * (high - low)
    # What rises from the bottom of the view or hangs from its top may carry the rest.
    if (standing & at_rim[:, 0]).sum() > _MIN_VOXELS / 4:
        return None
    floating = np.setdiff1d(things[things >= 0], things[at_rim.any(1)])
    return level if any(np.ptp(heights[things == n]) > _MIN_RISE_M for n in floating) else None
