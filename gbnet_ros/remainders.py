"""A box holds its points: it grows over a near miss, and the rest become objects of their own."""

from dataclasses import replace

import numpy as np

from gbnet_ros.arrays import Floats, Ints, Mask
from gbnet_ros.assembly import Assembly
from gbnet_ros.config import Config
from gbnet_ros.geometry.boxes import distance_outside, extend_boxes, overhangs
from gbnet_ros.geometry.clusters import connect
from gbnet_ros.geometry.views import view_clusters
from gbnet_ros.recognition import Evidence

# Both are for a street, and shrink with the preset's scale.
_TOLERANCE_M = 0.05  # range noise
_NEAR_MISS_M = 0.25  # a wing mirror, an arm, or the error of a regressed box


def split_remainders(
    assembly: Assembly, boxes: Floats, unknown: Mask, config: Config
) -> tuple[Assembly, Ints]:
    """Make an `unknown` object of each group of points that reaches well out of its box [K, 7].

    Return all objects, nearest first, and the row in `boxes` of each; K and above are the new.
    """
    clusters, count = assembly.clusters, len(boxes)
    tolerance_m, near_miss_m = _TOLERANCE_M / config.scale, _NEAR_MISS_M / config.scale
    outside = distance_outside(boxes[assembly.objects], clusters.points, clusters.starts)
    if not (outside > near_miss_m).any():
        return assembly, np.arange(count)
    loose = np.flatnonzero(outside > tolerance_m)
    groups = connect(clusters.points, clusters.heights.clip(0), loose, config.clusters.cell_m)[
        loose
    ]
    far = np.unique(groups[outside[loose] > near_miss_m])
    moved = np.isin(groups, far)
    ids = clusters.spread(np.arange(len(clusters), dtype=np.int32))
    ids[loose[moved]] = len(clusters) + np.searchsorted(far, groups[moved])

    rests, _ = clusters.regroup(np.maximum(ids - len(clusters), -1))
    seen = view_clusters(rests, 48, 0.0, config.scale).boxes
    old = assembly.evidence
    evidence = Evidence(
        np.vstack([old.chances, np.tile(unknown, (len(seen), 1))]),
        np.append(old.fit, np.zeros(len(seen))),
        np.vstack([old.seen, seen]),
        np.vstack([old.whole, seen]),
    )
    clusters, sources = clusters.regroup(ids)
    objects = np.append(assembly.objects, count + np.arange(len(seen)))[sources]
    kept = np.unique(objects)  # A box may have held none of its points.
    kept = kept[np.argsort(np.hypot(*evidence.seen[kept, :2].T), kind="stable")]
    numbers = np.zeros(len(evidence.fit), np.int32)
    numbers[kept] = np.arange(len(kept))
    return replace(
        assembly, evidence=evidence.take(kept), clusters=clusters, objects=numbers[objects]
    ), kept


def enclose(assembly: Assembly, boxes: Floats, config: Config) -> Floats:
    """Move out each face of `boxes` [K, 7] that its object's points stick out of."""
    clusters, beyond = assembly.clusters, np.zeros((len(boxes), 2, 3))
    own = overhangs(boxes[assembly.objects], clusters.points, clusters.starts)
    np.maximum.at(beyond, assembly.objects, own - _TOLERANCE_M / config.scale)
    return extend_boxes(boxes, beyond)
