"""Confirmed road users take their points out of whatever clusters those were in."""

from dataclasses import replace

import numpy as np

from gbnet_ros.detection.candidates import Candidates, ClassMap, Instances
from gbnet_ros.geometry.boxes import box_distance
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.inference.cluster_features import visible_boxes
from gbnet_ros.inference.voxel_grid import HEIGHTS_M, SIDE, cell_index
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

# A box takes the points this near it: a limb, a mirror, or its own error.
_MARGIN_M, _MARGIN_PER_LENGTH = 0.08, 0.02
# A cluster that loses this share is all the road user's. What then reaches well out of the box is
# split off later.
_WHOLE_SHARE = 0.7


def carve(
    frame: PreprocessedFrame, instances: Instances, confirmed: Candidates, class_map: ClassMap
) -> Instances:
    """Add the `confirmed` boxes as objects. One that has a taught class keeps all its points."""
    old, clusters = instances.candidates, instances.clusters
    classes, _ = class_map.decide(old.class_probs, old.box_quality, frame.config.objects.min_score)
    ids = np.full(len(frame.points), -1, np.int32)
    ids[clusters.rows] = clusters.spread(instances.owners)
    boxes = np.ascontiguousarray(confirmed.amodal_boxes, np.float64)
    rows, takers = _claim(
        frame.points, frame.ground.heights, frame.obstacles, ids, class_map.amodal[classes], boxes
    )
    enough = np.bincount(takers, minlength=len(boxes)) >= frame.config.clusters.min_points
    rows, takers = rows[enough[takers]], takers[enough[takers]]

    pairs = (ids[rows].astype(np.int64) + 1) * len(boxes) + takers
    lost = np.bincount(pairs, minlength=(len(old) + 1) * len(boxes)).reshape(-1, len(boxes))[1:]
    whole = lost.sum(1) >= _WHOLE_SHARE * np.bincount(instances.owners, clusters.counts, len(old))
    heirs = np.where(whole, len(old) + lost.argmax(1), np.arange(len(old)))
    ids = np.append(heirs, -1).astype(np.int32).take(ids)
    ids[rows] = len(old) + takers
    clusters = Clusters.group(frame.points, frame.ground.heights, ids, 1)
    sources = ids[clusters.rows[clusters.starts[:-1]]]

    found = old.extended(confirmed).take(sources)
    changed = np.append(lost.any(1), np.ones(len(boxes), bool))[sources]
    visible = found.visible_boxes.copy()
    visible[changed] = visible_boxes(_only(clusters, changed))
    is_rest = changed & (sources < len(old))
    amodal = np.where(is_rest[:, None], visible, found.amodal_boxes)
    found = replace(found, visible_boxes=visible, amodal_boxes=amodal)
    return Instances.of(found, clusters, np.arange(len(found)))[0]


def _only(clusters: Clusters, chosen: Mask) -> Clusters:
    rows, counts = np.flatnonzero(clusters.spread(chosen)), clusters.counts[chosen]
    points, heights = clusters.points.take(rows, axis=0), clusters.heights.take(rows)
    return Clusters(points, heights, rows, np.append(0, counts.cumsum()), np.arange(len(counts)))


@kernel
def _claim(
    points: Floats, heights: Floats, obstacles: Mask, ids: Ints, keeps: Mask, boxes: Floats
) -> tuple[Ints, Ints]:
    """Return the points that lie in a box, and for each the box that it lies deepest in.

    Those in no cluster count too, as a sparse sensor leaves a far person in pieces.
    """
    margins = _MARGIN_M + _MARGIN_PER_LENGTH * boxes[:, 3]
    cos, sin = np.cos(boxes[:, 6]), np.sin(boxes[:, 6])
    spans = np.zeros((SIDE, SIDE, 2), np.int16)  # the first box over each cell, and the last plus 1
    for b in range(len(boxes)):
        x, y, _, length, width, _, _ = boxes[b]
        reach_x = (abs(cos[b]) * length + abs(sin[b]) * width) / 2 + 2 * margins[b]
        reach_y = (abs(sin[b]) * length + abs(cos[b]) * width) / 2 + 2 * margins[b]
        for u in range(cell_index(x - reach_x), cell_index(x + reach_x) + 1):
            for v in range(cell_index(y - reach_y), cell_index(y + reach_y) + 1):
                spans[u, v, 0] = spans[u, v, 0] if spans[u, v, 1] else b
                spans[u, v, 1] = b + 1
    rows, takers, count = np.empty(len(points), np.int32), np.empty(len(points), np.int32), 0
    for i in range(len(points)):
        if not obstacles[i] or (keeps[ids[i]] if ids[i] >= 0 else heights[i] < HEIGHTS_M[0]):
            continue
        u, v, least = cell_index(points[i, 0]), cell_index(points[i, 1]), 0.0
        for b in range(spans[u, v, 0], spans[u, v, 1]):
            outside = box_distance(points[i], boxes[b], cos[b], sin[b]) - margins[b]
            if outside < least:
                least, rows[count], takers[count] = outside, i, b
        count += least < 0
    return rows[:count], takers[:count]
