"""A classifier's inputs and its box code. This is part of the bundle format: change no number."""

from dataclasses import dataclass, replace

import numpy as np

from gbnet_ros.geometry.box_fitting import fit_boxes
from gbnet_ros.geometry.boxes import scaled, turn
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.sampling import farthest_points, to_unit_sphere
from gbnet_ros.inference.context_cues import openness, overhead
from gbnet_ros.utils.arrays import Floats, Ints

#: The input `cues`, in order: what normalising to the unit sphere hides. Each is scaled to about 1.
CUE_NAMES = (
    *("log_length", "log_width", "log_height", "length", "width", "height"),
    *("bottom_height", "top_height", "log_range", "log_point_count", "log_point_density"),
    *("aspect_angle", "depression_angle", "sample_fill"),
    *("log_parent_ratio", "free_right", "free_left", "beam_headroom", "overhead_cover"),
)
CUES = len(CUE_NAMES)
CONTEXT_CUES = 5  # the last ones, which come from other clusters
#: The output `boxes`, in the frame of the visible box. The logit of its quality follows these.
BOX_CODE_NAMES = (
    *("offset_x", "offset_y", "offset_z", "log_length", "log_width", "log_height"),
    *("sin_4yaw", "cos_4yaw"),
)
BOX_CODES = len(BOX_CODE_NAMES)
#: The points that fix a box's heading where no network sets their number.
BOX_FIT_SAMPLE = 48
_LOG_SIZE_RANGE = (-3, 3.5)  # 5 cm to 33 m


@dataclass(frozen=True)
class ClusterFeatures:
    """Clusters in the frames of their own boxes, whose x axes point away from the sensor."""

    boxes: Floats  # [C, 7], the visible boxes, levelled
    points: Floats  # [C, N, 3], in the unit sphere
    picks: Ints  # [C, N], their rows among the clusters' points
    cues: Floats  # [C, CUES]


def cluster_features(
    clusters: Clusters, count: int, sensor_height_m: float, scale: float = 1.0
) -> ClusterFeatures:
    """Take `count` points of each cluster by farthest-point sampling, and its cues.

    With `scale`, small things are judged as if that much larger. Boxes keep their true size.
    """
    clusters = _magnified(clusters, scale)
    picks = farthest_points(clusters.points, clusters.starts, count)
    sample = clusters.points.take(picks, axis=0)
    boxes, heights = fit_boxes(clusters, sample)
    local = (sample - boxes[:, None, :3]).astype(np.float32)
    local[..., :2] = turn(local[..., :2], -boxes[:, None, 6].astype(np.float32))
    cues = _cues(clusters, boxes, heights, count, sensor_height_m * scale)
    return ClusterFeatures(scaled(boxes, 1 / scale), to_unit_sphere(local), picks, cues)


def visible_boxes(clusters: Clusters, scale: float = 1.0) -> Floats:
    """Return the boxes of `cluster_features` alone."""
    clusters = _magnified(clusters, scale)
    picks = farthest_points(clusters.points, clusters.starts, BOX_FIT_SAMPLE)
    return scaled(fit_boxes(clusters, clusters.points.take(picks, axis=0))[0], 1 / scale)


def _magnified(clusters: Clusters, scale: float) -> Clusters:
    if scale == 1:
        return clusters
    factor = np.float32(scale)
    return replace(clusters, points=clusters.points * factor, heights=clusters.heights * factor)


def _cues(
    clusters: Clusters, boxes: Floats, heights: Floats, count: int, sensor_height_m: float
) -> Floats:
    size, counts = boxes[:, 3:6], clusters.counts
    distance = np.hypot(boxes[:, 0], boxes[:, 1]).clip(0.5)
    bearing = np.arctan2(boxes[:, 1], boxes[:, 0])
    silhouette = size[:, :2].max(1) * size[:, 2] + 0.1
    cues = dict(zip(("log_length", "log_width", "log_height"), np.log(size + 0.1).T, strict=True))
    cues["length"], cues["width"], cues["height"] = size.clip(max=8).T / 2
    cues["bottom_height"] = heights[:, 0].clip(max=4)
    cues["top_height"] = heights[:, 1].clip(max=6) / 2
    cues["log_range"] = np.log(distance / 20)
    cues["log_point_count"] = np.log(counts / 50) / 2
    cues["log_point_density"] = np.log(counts * distance**2 / silhouette) / 2 - 5
    cues["aspect_angle"] = 2 * np.sin(bearing - boxes[:, 6])
    cues["depression_angle"] = np.arctan2(sensor_height_m - boxes[:, 2], distance) * 4
    cues["sample_fill"] = np.minimum(counts / count, 1)
    cues["log_parent_ratio"] = np.log(counts[clusters.parents] / counts).clip(max=4) / 2
    ends = openness(clusters.points, clusters.heights, clusters.starts)
    above = overhead(clusters.points, boxes, sensor_height_m)
    cues["free_right"], cues["free_left"] = ends.T
    cues["beam_headroom"], cues["overhead_cover"] = above.T
    return np.column_stack([cues[name] for name in CUE_NAMES]).astype(np.float32)


def encode_boxes(amodal: Floats, visible: Floats) -> Floats:
    """Express amodal boxes relative to the visible ones, as [C, BOX_CODES].

    A box turned by a right angle with its sides swapped is the same box, so the code takes the
    form nearest to the visible box's heading and has no jump for a network to learn.
    """
    quarters = np.round((amodal[:, 6] - visible[:, 6]) / (np.pi / 2))
    sides = np.where(quarters[:, None] % 2, amodal[:, [4, 3, 5]], amodal[:, 3:6])
    offset = amodal[:, :3] - visible[:, :3]
    offset[:, :2] = turn(offset[:, :2], -visible[:, 6])
    angle = 4 * (amodal[:, 6] - visible[:, 6])
    return np.column_stack([offset, np.log(sides), np.sin(angle), np.cos(angle)])


def decode_boxes(codes: Floats, visible: Floats) -> Floats:
    centre = visible[:, :3] + np.column_stack([turn(codes[:, :2], visible[:, 6]), codes[:, 2]])
    yaw = visible[:, 6] + np.arctan2(codes[:, 6], codes[:, 7]) / 4
    return np.column_stack([centre, np.exp(codes[:, 3:6].clip(*_LOG_SIZE_RANGE)), yaw])
