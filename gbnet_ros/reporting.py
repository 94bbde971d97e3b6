"""From the stages' arrays to the parts of a `Result`."""

import numpy as np
from scipy.spatial.transform import Rotation

from gbnet_ros.arrays import Floats, Ints, Mask
from gbnet_ros.assembly import Assembly
from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config
from gbnet_ros.geometry.levelling import Level
from gbnet_ros.geometry.scene import Scene
from gbnet_ros.result import Detection
from gbnet_ros.tracking import Tracked

# A covered or failed sensor still gives a few stray returns.
_STRAY_SHARE = 0.001
_COVERED_STRAY_SHARE = 0.02
_NO_PLANE = {
    "street": "no ground plane in view, so up is assumed: publish a transform from base_link to "
    "the sensor",
    "room": "no floor in view, so up and the camera's height are guessed: tilt the camera down",
    "tabletop": "no supporting plane in view, so up is assumed: point the camera at the table",
}


def posed(boxes: Floats, level: Level) -> Floats:
    """Take levelled boxes [K, 7] to the cloud's frame, as centre, size and quaternion [K, 10]."""
    rotation = level.rotation
    x, y, z, w = Rotation.from_matrix(rotation.T).as_quat()
    # That quaternion times each box's (0, 0, sin, cos).
    turns = np.cos(boxes[:, 6:] / 2) * (x, y, z, w) + np.sin(boxes[:, 6:] / 2) * (y, -x, w, -z)
    return np.column_stack([boxes[:, :3] @ rotation + level.foot, boxes[:, 3:6], turns])


def detections(
    tracked: Tracked, shown: Mask, names: tuple[str, ...], level: Level
) -> list[Detection]:
    """Take the objects from the levelled frame back to the cloud's."""
    if not shown.any():
        return []
    poses = posed(tracked.boxes[shown], level)
    velocities = (tracked.velocities[shown] @ level.rotation[:2]).round(3).tolist()
    return list(
        map(
            Detection,
            tracked.ids[shown].tolist(),
            (names[c] for c in tracked.classes[shown]),
            tracked.scores[shown].round(4).tolist(),
            map(tuple, poses[:, :3].round(4).tolist()),
            map(tuple, poses[:, 3:6].round(4).tolist()),
            map(tuple, poses[:, 6:].round(8).tolist()),
            (tuple(v) if v[0] == v[0] else None for v in velocities),  # NaN: not yet known
        )
    )


def count_skipped(
    cloud: Cloud,
    scene: Scene,
    labels: Ints,
    assembly: Assembly,
) -> dict[str, int]:
    return {
        "points_missing_or_out_of_range": len(cloud.xyz) - len(scene.rows),
        "points_cropped_or_isolated": len(scene.rows) - int(np.count_nonzero(labels)),
        "clusters_over_budget": assembly.over_budget,
    }


def blindness(cloud: Cloud, scene: Scene, config: Config) -> str:
    """Say why the cloud shows nothing of the world, or return an empty string if it does."""
    count, usable = len(cloud.xyz), len(scene.rows)
    if usable > _COVERED_STRAY_SHARE * count:
        return ""
    if not count:
        return "the sensor is blind: the cloud is empty; check its driver"
    with np.errstate(over="ignore", invalid="ignore"):
        ranges = np.linalg.norm(cloud.xyz - scene.level.origin, axis=1)
    returned = ranges[np.isfinite(ranges) & cloud.xyz.any(1)]
    near = np.count_nonzero(returned <= config.crop.min_range_m)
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


def doubts(cloud: Cloud, scene: Scene, up_is_known: bool, config: Config) -> tuple[str, ...]:
    """Return what a user should know before trusting this frame."""
    if len(scene.rows) < 0.02 * len(cloud.xyz):
        reach = np.abs(cloud.xyz - scene.level.origin).max(1)
        if (
            np.count_nonzero((reach > config.crop.max_range_m) & np.isfinite(reach))
            > len(cloud.xyz) / 4
        ):
            return (
                "nearly all points are beyond crop.max_range_m: they seem to be in "
                "millimetres; give them in metres",
            )
    if scene.is_planar:
        return ("the cloud is a 2D scan: every return is an obstacle, and none can be named",)
    if not len(scene.points) or scene.level.found or (up_is_known and config.scene == "street"):
        return ()
    return (_NO_PLANE[config.scene],)
