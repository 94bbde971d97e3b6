"""Where the ground is when a cloud does not show it: as TF says, or as it last was.

Neither is believed against the cloud. A ray that ends beyond a plane shows that it is not there.
"""

from dataclasses import replace

import numpy as np

from gbnet_ros.geometry.level import Level
from gbnet_ros.preprocess.environment import UpPrior
from gbnet_ros.utils.arrays import Floats

#: Heights this close are of one surface: tyres, springs and a kerb account for the rest.
SAME_HEIGHT_M = 0.2
_TILT = 0.035  # by which a plane may be off at a distance: two degrees
_STRAY_SHARE = 0.05  # of the returns: reflections, and what shows through a window


def is_pierced(level: Level, sample: Floats) -> bool:
    """Tell whether more than a few of the sample's points lie beneath the plane."""
    depths = -(level.up @ sample[:3] + level.height_m)
    beneath = depths > SAME_HEIGHT_M + _TILT * sample[3]
    return bool(beneath.sum() > _STRAY_SHARE * len(depths))


def with_transform(level: Level, prior: UpPrior, sample: Floats) -> Level:
    """Take base_footprint's plane in place of none, or of one above it, such as a table's."""
    if prior.height_m is not None:
        given = Level(prior.up, prior.height_m)
        is_lower = given.height_m > level.height_m + SAME_HEIGHT_M
        if (is_lower or not level.found) and not is_pierced(given, sample):
            return given
    if level.height_m < prior.min_height_m - SAME_HEIGHT_M * level.found:
        return replace(level, height_m=prior.min_height_m, found=False)
    return level


def with_last_level(level: Level, last: Level | None, sample: Floats, *, keep_up: bool) -> Level:
    """With no ground in view, take the `last` height, and unless `keep_up` its direction too."""
    if level.found or last is None:
        return level
    held = Level(level.up if keep_up else last.up, last.height_m, found=False, remembered=True)
    if is_pierced(held, sample):
        return Level(
            held.up, -float(np.quantile(held.up @ sample[:3], _STRAY_SHARE / 5)), found=False
        )
    return held
