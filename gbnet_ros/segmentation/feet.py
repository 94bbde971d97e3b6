"""Gives each object the returns under it that were too low to be clustered with it."""

import numpy as np

from gbnet_ros.detection.candidates import Instances
from gbnet_ros.detection.low_returns import NETWORK_FLOOR_M, find_anchors
from gbnet_ros.geometry.boxes import distance_outside
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.utils.arrays import Floats, Mask

_TOLERANCE_M = 0.05  # range noise


def attach_feet(
    frame: PreprocessedFrame, instances: Instances, boxes: Floats, is_amodal: Mask
) -> Instances:
    """Add the feet of each object, of levelled `boxes` [K, 7], as one more cluster.

    An amodal box takes only what lies under it, so that a kerb does not widen a parked car.
    """
    if not frame.environment.clusters_lack_feet:
        return instances
    clusters, heights = instances.clusters, frame.ground.heights
    is_loose = frame.obstacles & (heights <= NETWORK_FLOOR_M)
    is_loose[clusters.rows] = False
    rows = np.flatnonzero(is_loose)
    points = frame.points.take(rows, axis=0)
    anchors = find_anchors(clusters.points, clusters.heights, np.arange(len(clusters.rows)), points)
    rows, points, anchors = rows[anchors >= 0], points[anchors >= 0], anchors[anchors >= 0]
    owners = instances.owners[np.searchsorted(clusters.starts, anchors, side="right") - 1]

    columns = boxes[owners]
    columns[:, 5] = np.inf
    is_under = distance_outside(columns, points, np.arange(len(rows) + 1)) < _TOLERANCE_M
    ids = np.where(is_under | ~is_amodal[owners], owners, -1).astype(np.int32)
    feet = Clusters.group(points, heights[rows], ids, 1)
    owners = ids[feet.rows[feet.starts[:-1]]].astype(instances.owners.dtype)

    joined = Clusters(
        points=np.concatenate([clusters.points, feet.points]),
        heights=np.append(clusters.heights, feet.heights),
        rows=np.append(clusters.rows, rows[feet.rows].astype(clusters.rows.dtype)),
        starts=np.append(clusters.starts, clusters.starts[-1] + feet.starts[1:]),
        parents=np.arange(len(clusters) + len(feet)),
    )
    return Instances(instances.candidates, joined, np.append(instances.owners, owners))
