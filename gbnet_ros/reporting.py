"""From the stages' arrays to the parts of a `Result`."""

import numpy as np
from scipy.spatial.transform import Rotation

from gbnet_ros.arrays import Ints, Mask, kernel
from gbnet_ros.assembly import Assembly
from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.levelling import Level
from gbnet_ros.geometry.scene import Ground, Scene
from gbnet_ros.result import Detection
from gbnet_ros.tracking import Tracked


@kernel
def paint(target: Ints, rows: Ints, starts: Ints, values: Ints) -> None:
    """Give the rows of each cluster its value."""
    for c in range(len(values)):
        for row in rows[starts[c] : starts[c + 1]]:
            target[np.uint32(row)] = values[c]


def detections(
    tracked: Tracked, shown: Mask, names: tuple[str, ...], level: Level
) -> list[Detection]:
    """Take the objects from the levelled frame back to the cloud's."""
    if not shown.any():
        return []
    boxes, rotation = tracked.boxes[shown], level.rotation
    centres = (boxes[:, :3] - (0, 0, level.height_m)) @ rotation
    x, y, z, w = Rotation.from_matrix(rotation.T).as_quat()
    # That quaternion times each box's (0, 0, sin, cos).
    turns = np.cos(boxes[:, 6:] / 2) * (x, y, z, w) + np.sin(boxes[:, 6:] / 2) * (y, -x, w, -z)
    velocities = (tracked.velocities[shown] @ rotation[:2]).round(3).tolist()
    return list(
        map(
            Detection,
            tracked.ids[shown].tolist(),
            (names[c] for c in tracked.classes[shown]),
            tracked.scores[shown].round(4).tolist(),
            map(tuple, centres.round(4).tolist()),
            map(tuple, boxes[:, 3:6].round(4).tolist()),
            map(tuple, turns.round(8).tolist()),
            (tuple(v) if v[0] == v[0] else None for v in velocities),  # NaN: not yet known
        )
    )


def count_skipped(
    cloud: Cloud,
    scene: Scene,
    ground: Ground,
    clusters: Clusters,
    assembly: Assembly,
    config: Config,
) -> dict[str, int]:
    standing = len(scene.points) - int(np.count_nonzero(ground.mask))
    return {
        "points_missing_or_out_of_range": len(cloud.xyz) - len(scene.points),
        "points_cropped_or_isolated": standing - len(assembly.clusters.points),
        "clusters_over_budget": max(0, len(clusters) - config.objects.max_named),
    }


def doubts(cloud: Cloud, scene: Scene, up_is_known: bool, config: Config) -> tuple[str, ...]:
    """Return what a user should know before trusting this frame."""
    if len(scene.points) < 0.02 * len(cloud.xyz):
        reach = np.abs(cloud.xyz).max(1)
        if (
            np.count_nonzero((reach > config.crop.max_range_m) & np.isfinite(reach))
            > len(cloud.xyz) / 4
        ):
            return (
                "nearly all points are beyond crop.max_range_m: give them in metres, not "
                "millimetres, and in the sensor's frame, not a map's",
            )
    if len(scene.points) and not scene.level.found and not up_is_known:
        return (
            "no ground plane in view, so up is assumed: publish a transform from base_link to "
            "the sensor",
        )
    return ()
