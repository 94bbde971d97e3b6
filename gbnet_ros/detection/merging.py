"""From classified clusters to objects: choose among split proposals, and merge fragments."""

from dataclasses import replace

import numpy as np

from gbnet_ros.detection.candidates import Candidates, ClassMap, Instances
from gbnet_ros.detection.split_proposals import free_standing
from gbnet_ros.geometry.boxes import box_distance, contains
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.overlap import iou_bev
from gbnet_ros.inference.cluster_features import visible_boxes
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

# A split proposal replaces its part of the parent cluster with this score, and this lead.
_PROPOSAL_SCORE, _PROPOSAL_LEAD = 0.35, 0.15
_GROUP_MEMBER_SCORE = 0.5  # two people look like one good person, so members need no lead
_AMODAL_MARGIN_M, _VISIBLE_MARGIN_M = 0.1, 0.01  # a proposal takes the points this near its boxes
_SCRAP_SHARE = 0.12  # a smaller rest of the parent goes to the best proposal

# A cluster is a fragment of an object if this share of it lies this near the amodal box.
_FRAGMENT_SHARE, _FRAGMENT_MARGIN_M = 0.6, 0.25
_VEHICLE_M2 = 2.5  # between the footprints of a cyclist and of the smallest car
_VEHICLE_PRIORITY = 0.3  # a vehicle comes before the driver who is seen through its window
_MAX_VEHICLE_IOU = 0.2


def merge_clusters(
    clusters: Clusters, candidates: Candidates, class_map: ClassMap, min_score: float
) -> Instances:
    """Candidate c is cluster c. The best amodal boxes take in the clusters that lie within them."""
    clusters, candidates = _choose_proposals(clusters, candidates, class_map)
    visible, amodal = candidates.visible_boxes, candidates.amodal_boxes
    classes, scores = class_map.decide(candidates.class_probs, candidates.box_quality, min_score)
    is_vehicle = amodal[:, 3] * amodal[:, 4] > _VEHICLE_M2
    leaders = np.flatnonzero(class_map.amodal[classes])
    leaders = leaders[np.argsort(-scores[leaders] - _VEHICLE_PRIORITY * is_vehicle[leaders])]
    owners, misfits = _absorb(clusters.points, clusters.starts, visible, amodal, leaders)

    # Two vehicles cannot stand in one place, so the weaker is something else.
    vehicles = leaders[(owners[leaders] == leaders) & is_vehicle[leaders]]
    overlaps = np.triu(iou_bev(amodal[vehicles], amodal[vehicles]), 1)
    candidates.class_probs[vehicles[(overlaps > _MAX_VEHICLE_IOU).any(0)]] = class_map.unknown
    # A box that leaves out much of its own cluster is wrong.
    candidates = replace(
        candidates,
        amodal_boxes=np.where(misfits[:, None], visible, amodal),
        box_quality=np.where(misfits, 0, candidates.box_quality),
    )
    return Instances.of(candidates, clusters, owners)[0]


def _choose_proposals(
    clusters: Clusters, candidates: Candidates, class_map: ClassMap
) -> tuple[Clusters, Candidates]:
    """Keep the split proposals that are better road users than their parents; drop the others."""
    classes, scores = class_map.decide(candidates.class_probs, candidates.box_quality, 0)
    scores = scores * class_map.amodal[classes]
    visible, amodal = candidates.visible_boxes, candidates.amodal_boxes
    parents, numbers = clusters.parents, np.arange(len(clusters))
    chosen = _better_than_parents(scores, parents, amodal[:, 3] * amodal[:, 4] < _VEHICLE_M2)
    # The classifier may not know a half-seen person, who still is no part of the wall behind.
    alone = free_standing(clusters, visible) & (scores[parents] == 0)
    chosen = np.union1d(chosen, np.flatnonzero(alone))
    ids = clusters.spread(np.where(parents == numbers, numbers, -1))
    for parent in np.unique(parents[chosen]):
        span = slice(*clusters.starts[parent : parent + 2])
        own = chosen[parents[chosen] == parent]
        own, points = own[np.argsort(-scores[own])], clusters.points[span]
        inside = contains(amodal[own], points, _AMODAL_MARGIN_M) & (scores[own, None] > 0)
        inside |= contains(visible[own], points, _VISIBLE_MARGIN_M)
        claimed = inside.any(0)
        rest = own[0] if 1 - claimed.mean() < _SCRAP_SHARE else parent
        gaps = np.linalg.norm(points[:, :2] - visible[own, None, :2], axis=-1)
        ids[span] = np.where(claimed, own[np.where(inside, gaps, np.inf).argmin(0)], rest)
    clusters, sources = clusters.regroup(ids)
    candidates = candidates.take(sources)

    cut = np.isin(sources, parents[chosen])
    if cut.any():
        rests, _ = clusters.regroup(clusters.spread(np.where(cut, np.arange(len(cut)), -1)))
        candidates.visible_boxes[cut] = candidates.amodal_boxes[cut] = visible_boxes(rests)
        candidates.class_probs[cut & (scores[sources] > 0)] = class_map.unknown
    return clusters, candidates


def _better_than_parents(scores: Floats, parents: Ints, small: Mask) -> Ints:
    good = (scores >= _PROPOSAL_SCORE) & (parents != np.arange(len(parents)))
    least = np.maximum(scores[parents] - _PROPOSAL_LEAD, _GROUP_MEMBER_SCORE)
    member = good & small & (scores >= least)
    member &= np.bincount(parents[member], minlength=len(parents))[parents] > 1
    better = (member & small[parents]) | (good & (scores >= scores[parents] + _PROPOSAL_LEAD))
    # Once a parent is cut, a person among its other proposals has nothing left to beat.
    return np.flatnonzero(better | (good & small & np.isin(parents, parents[better])))


@kernel
def _absorb(
    points: Floats, starts: Ints, visible: Floats, amodal: Floats, leaders: Ints
) -> tuple[Ints, Mask]:
    """Return the cluster that each one joins, and which leaders do not fit their own boxes."""
    owners = np.arange(len(visible))
    settled, misfits = np.zeros(len(visible), np.bool_), np.zeros(len(visible), np.bool_)
    for leader in leaders:
        if settled[leader]:
            continue
        box = amodal[leader]
        reach = np.hypot(box[3], box[4]) / 2 + _FRAGMENT_MARGIN_M
        settled[leader] = True
        if max(visible[leader, 3], visible[leader, 4]) > max(box[3], box[4]):
            misfits[leader] = not _lies_within(points[starts[leader] : starts[leader + 1]], box)
        for c in range(0 if misfits[leader] else len(visible)):
            near = abs(visible[c, 0] - box[0]) < reach and abs(visible[c, 1] - box[1]) < reach
            if near and not settled[c] and max(visible[c, 3], visible[c, 4]) < 2 * reach:
                settled[c] = _lies_within(points[starts[c] : starts[c + 1]], box)
                owners[c] = leader if settled[c] else c
    return owners, misfits


@kernel
def _lies_within(points: Floats, box: Floats) -> bool:
    cos, sin = np.cos(box[6]), np.sin(box[6])
    inside = 0
    for i in range(len(points)):
        inside += box_distance(points[i], box, cos, sin) < _FRAGMENT_MARGIN_M
    return inside / len(points) >= _FRAGMENT_SHARE
