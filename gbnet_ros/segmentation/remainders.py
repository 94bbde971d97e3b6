"""A box holds its points: it grows over a near miss, and the rest become objects of their own."""

import numpy as np

from gbnet_ros.detection.candidates import ClassMap, Instances
from gbnet_ros.geometry.boxes import distance_outside, extend_boxes, overhangs
from gbnet_ros.geometry.clusters import connect
from gbnet_ros.inference.cluster_features import visible_boxes
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.utils.arrays import Floats, Ints

# Both are for a street, and shrink with the environment's scale.
_TOLERANCE_M = 0.05  # range noise
_NEAR_MISS_M = 0.25  # a wing mirror, an arm, or the error of a regressed box


def split_remainders(
    frame: PreprocessedFrame, instances: Instances, boxes: Floats, class_map: ClassMap
) -> tuple[Instances, Ints]:
    """Make an `unknown` object of each group of points that reaches well out of its box [K, 7].

    Return all objects, and the row in `boxes` of each; K and above are the new.
    """
    clusters, scale = instances.clusters, frame.environment.scale
    outside = distance_outside(boxes[instances.owners], clusters.points, clusters.starts)
    far = outside > _NEAR_MISS_M / scale
    if not far.any():
        return instances, np.arange(len(boxes))
    loose = np.flatnonzero(outside > _TOLERANCE_M / scale)
    cell_m = frame.config.clusters.cell_m
    groups = connect(clusters.points, clusters.heights.clip(0), loose, cell_m)[loose]
    split = np.unique(groups[far[loose]])
    moved = np.isin(groups, split)
    ids = clusters.spread(np.arange(len(clusters), dtype=np.int32))
    ids[loose[moved]] = len(clusters) + np.searchsorted(split, groups[moved])

    remainders, _ = clusters.regroup(np.maximum(ids - len(clusters), -1))
    candidates = instances.candidates.with_unknown(visible_boxes(remainders, scale), class_map)
    clusters, sources = clusters.regroup(ids)
    owners = np.append(instances.owners, len(boxes) + np.arange(len(remainders)))[sources]
    return Instances.of(candidates, clusters, owners)


def enclose(frame: PreprocessedFrame, instances: Instances, boxes: Floats) -> Floats:
    """Move out each face of `boxes` [K, 7] that its object's points stick out of."""
    clusters, beyond = instances.clusters, np.zeros((len(boxes), 2, 3))
    own = overhangs(boxes[instances.owners], clusters.points, clusters.starts)
    np.maximum.at(beyond, instances.owners, own - _TOLERANCE_M / frame.environment.scale)
    return extend_boxes(boxes, beyond)
