"""Gives every obstacle point to an object, whichever detector found the objects."""

from dataclasses import replace

import numpy as np

from gbnet_ros.detection.candidates import Candidates, ClassMap, Instances
from gbnet_ros.detection.merging import merge_clusters
from gbnet_ros.geometry.boxes import box_distance
from gbnet_ros.inference.cluster_features import visible_boxes
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.segmentation.carving import carve
from gbnet_ros.segmentation.remainders import split_remainders
from gbnet_ros.segmentation.semantics import SemanticLabels
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel
from gbnet_ros.utils.timing import StageTimer

_MARGIN_M = 0.04  # a box takes the points this near it,
_OWN_CLASS_MARGIN_M = 0.2  # and from further if their semantic label is its class,
_SHELL_MARGIN_M = -0.12  # but a wall or floor only from well inside
# A box's cost for a point is its volume in m3, and these.
_COST_PER_M_OUTSIDE = _OTHER_CLASS_COST = 100


def assign_points(
    frame: PreprocessedFrame,
    semantics: SemanticLabels,
    candidates: Candidates,
    class_map: ClassMap,
    timer: StageTimer,
) -> Instances:
    """Return the objects with their points. What no box holds becomes `unknown` objects."""
    min_score = frame.config.objects.min_score
    if candidates.clusters is None:
        instances = _assign_by_boxes(frame, semantics, candidates, class_map)
        timer.lap("cluster")
    else:
        instances = merge_clusters(candidates.clusters, candidates, class_map, min_score)
        if candidates.confirmed:
            instances = carve(frame, instances, candidates.confirmed, class_map)
    boxes = instances.candidates.boxes(class_map, min_score)
    instances, _ = split_remainders(frame, instances, boxes, class_map)
    timer.lap("assemble")
    return instances


def _assign_by_boxes(
    frame: PreprocessedFrame, semantics: SemanticLabels, candidates: Candidates, class_map: ClassMap
) -> Instances:
    shell = np.zeros(len(frame.points), bool) | semantics.shell
    boxes = np.ascontiguousarray(candidates.amodal_boxes, np.float64)
    labels, classes = semantics.indices_in(class_map.names), candidates.class_probs.argmax(1)
    ids = _claim(frame.points, frame.obstacles, shell, labels, boxes, classes)
    rest = frame.clusters(shell | (ids >= 0))
    ids[rest.rows] = len(boxes) + rest.spread(rest.parents)
    clusters = frame.group(ids)
    sources = ids[clusters.rows[clusters.starts[:-1]]]

    visible = visible_boxes(clusters, frame.environment.scale)
    found = candidates.with_unknown(np.zeros((len(rest), 7)), class_map).take(sources)
    is_rest = sources >= len(boxes)
    found.amodal_boxes[is_rest], found.box_quality[is_rest] = visible[is_rest], 1
    return Instances.of(replace(found, visible_boxes=visible), clusters, np.arange(len(found)))[0]


@kernel
def _claim(
    points: Floats, obstacles: Mask, shell: Mask, labels: Ints, boxes: Floats, classes: Ints
) -> Ints:
    """Return the box that each point belongs to, or -1.

    A chair stands in its table's box, so a box of the point's own class comes first, and then the
    smallest.
    """
    ids, costs = np.full(len(points), -1, np.int32), np.full(len(points), np.inf)
    for b in range(len(boxes)):
        box = boxes[b]
        cos, sin, volume = np.cos(box[6]), np.sin(box[6]), box[3] * box[4] * box[5]
        for i in range(len(points)):
            outside, own = box_distance(points[i], box, cos, sin), labels[i] == classes[b]
            margin = _OWN_CLASS_MARGIN_M if own else _SHELL_MARGIN_M if shell[i] else _MARGIN_M
            cost = volume + _COST_PER_M_OUTSIDE * max(outside, 0.0)
            cost += 0 if own else _OTHER_CLASS_COST
            if obstacles[i] and outside < margin and cost < costs[i]:
                ids[i], costs[i] = b, cost
    return ids
