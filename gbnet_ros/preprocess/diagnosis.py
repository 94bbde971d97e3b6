"""What a user should know before trusting a frame."""

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.preprocess.frame import PreprocessedFrame

# A failed sensor still gives a few stray returns, and a covered one some more.
_STRAY_SHARE = 0.001
_COVERED_STRAY_SHARE = 0.02
_SURE_LOG_ODDS = 1.5  # 82%


def blindness(cloud: Cloud, frame: PreprocessedFrame) -> str:
    """Say why the cloud shows nothing of the world, or return an empty string if it does."""
    count, usable = len(cloud.xyz), len(frame.rows)
    if usable > _COVERED_STRAY_SHARE * count:
        return ""
    if not count:
        return "the sensor is blind: the cloud is empty; check its driver"
    with np.errstate(over="ignore", invalid="ignore"):
        ranges = np.linalg.norm(cloud.xyz - frame.level.origin, axis=1)
    returned = ranges[np.isfinite(ranges) & cloud.xyz.any(1)]
    near = np.count_nonzero(returned <= frame.config.crop.min_range_m)
    if near > max(len(returned) / 2, count / 4):
        return "the sensor is blind: its returns are inside crop.min_range_m; uncover or clean it"
    if usable > _STRAY_SHARE * count:
        return ""
    if len(returned) - near - usable > len(returned) / 2:
        return (
            "the sensor is blind: its returns are beyond crop.max_range_m; give them in metres, "
            "or raise that"
        )
    return "the sensor is blind: its points are NaN or zero; uncover it, or check its driver"


def frame_warnings(cloud: Cloud, frame: PreprocessedFrame, up_is_known: bool) -> tuple[str, ...]:
    if len(frame.rows) < _COVERED_STRAY_SHARE * len(cloud.xyz):
        reach = np.abs(cloud.xyz - frame.level.origin).max(1)
        beyond = (reach > frame.config.crop.max_range_m) & np.isfinite(reach)
        if np.count_nonzero(beyond) > len(cloud.xyz) / 4:
            return (
                "nearly all points are beyond crop.max_range_m: they seem to be in "
                "millimetres; give them in metres",
            )
    if frame.is_planar:
        return ("the cloud is a 2D scan: every return is an obstacle, and none can be named",)
    if len(frame.points) and not frame.level.found and frame.environment.needs_ground(up_is_known):
        return (frame.environment.no_ground_advice,)
    if frame.level.found and frame.level.confidence < _SURE_LOG_ODDS:
        return (
            "more than one plane could be the ground, so up and the sensor's height are in doubt: "
            "publish a transform from base_footprint to the sensor",
        )
    return ()
