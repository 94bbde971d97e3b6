"""Data association: global nearest neighbour, as a sparse assignment problem."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from gbnet_ros.detection.candidates import Candidates
from gbnet_ros.tracking.state import Tracks
from gbnet_ros.utils.arrays import Ints

_NEIGHBOURS = 6  # each track considers only its nearest objects
_GATE = 12.0  # squared Mahalanobis distance: 99.75% of a 2D Gaussian
# Costs are negative log likelihoods.
_UNSEEN_COST = 7.0
_CLASS_COST, _CLASS_FLOOR = 1.5, 0.02  # on the Bhattacharyya coefficient of the probabilities
_EXTENT_COST = 2.5
_HIT_BONUS, _MAX_HITS = 0.15, 8  # an established track comes before a young one
_MISS_COST = 0.2
_COST_OFFSET = 20  # the solver takes a weight of 0 for no edge


def associate(old: Tracks, new: Tracks, candidates: Candidates) -> tuple[Ints, Ints]:
    """Return the rows of `old` and of `new` that are the same objects."""
    if not len(old) or not len(new):
        return np.zeros(0, int), np.zeros(0, int)
    count = min(_NEIGHBOURS, len(new))
    _, near = KDTree(new["box"][:, :2]).query(old["box"][:, :2], k=range(1, count + 1))
    # The object may have been named differently: also try its box of the track's kind.
    boxes = new["box"], candidates.visible_boxes, candidates.amodal_boxes
    centres, kind = np.stack([b[:, :2] for b in boxes]), np.where(old["amodal"], 2, 1)[:, None]
    apart = np.minimum(
        *(((centres[k, near] - old["box"][:, None, :2]) ** 2).sum(-1) for k in (0, kind))
    )
    variance = (old["covariance"][:, 0, :1] + old["covariance"][:, 1, 1:2]) / 2 + new["noise"][near]
    alike = np.sqrt(old["class_probs"][:, None] * new["class_probs"][near]).sum(-1)
    cost = (
        apart / variance / 2
        + np.log(variance) / 2
        - _CLASS_COST * np.log(alike + _CLASS_FLOOR)
        + _EXTENT_COST * np.abs(old["extent"][:, None] - new["extent"][near]).sum(-1)
        - _HIT_BONUS * old["hits"][:, None].clip(max=_MAX_HITS)
        + _MISS_COST * (old["misses"][:, None] - 1)
    )
    cost[apart > _GATE * variance] = 2 * _UNSEEN_COST
    # Each track also has a column of its own, which means unseen.
    weights = np.column_stack([cost, np.full(len(old), _UNSEEN_COST)]) + _COST_OFFSET
    columns = np.column_stack([near, len(new) + np.arange(len(old))])
    graph = csr_matrix((weights.ravel(), columns.ravel(), np.arange(len(old) + 1) * (count + 1)))
    rows, matches = min_weight_full_bipartite_matching(graph)
    return rows[matches < len(new)], matches[matches < len(new)]
