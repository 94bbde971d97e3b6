"""Data association: global nearest neighbour, as a sparse assignment problem."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from gbnet_ros.detection.candidates import Candidates
from gbnet_ros.tracking.state import Tracks
from gbnet_ros.utils.arrays import Floats, Ints, kernel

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
    boxes = new["box"], candidates.visible_boxes, candidates.amodal_boxes
    centres, spread = np.stack([b[:, :2] for b in boxes]), old["covariance"]
    bias = _MISS_COST * (old["misses"] - 1) - _HIT_BONUS * np.minimum(old["hits"], _MAX_HITS)
    variance = (spread[:, 0, 0] + spread[:, 1, 1]) / 2
    tracks = np.column_stack([old["box"][:, :2], variance, old["extent"], bias, old["amodal"]])
    by_x = centres[0, :, 0].argsort()
    weights, columns, starts = _edges(
        tracks,
        np.sqrt(old["class_probs"]),
        centres,
        np.column_stack([new["noise"], new["extent"]]),
        np.sqrt(new["class_probs"]),
        _nearest(tracks, centres[0], by_x, centres[0, by_x, 0].searchsorted(tracks[:, 0])),
    )
    graph = csr_matrix((weights, columns, starts), shape=(len(old), len(new) + len(old)))
    rows, matches = min_weight_full_bipartite_matching(graph)
    return rows[matches < len(new)], matches[matches < len(new)]


@kernel
def _nearest(places: Floats, xy: Floats, by_x: Ints, starts: Ints) -> Ints:
    """Return the rows of `xy` nearest to each place, by a sweep along x from its start."""
    count = min(_NEIGHBOURS, len(xy))
    near, squares = np.zeros((len(places), count), np.int64), np.empty(count)
    for t in range(len(places)):
        x, y = places[t, 0], places[t, 1]
        squares[:] = np.inf
        left, right = starts[t] - 1, starts[t]
        while left >= 0 or right < len(xy):
            if left < 0 or (right < len(xy) and xy[by_x[right], 0] - x < x - xy[by_x[left], 0]):
                row, right = by_x[right], right + 1
            else:
                row, left = by_x[left], left - 1
            if (xy[row, 0] - x) ** 2 >= squares[-1]:
                break
            square, k = (xy[row, 0] - x) ** 2 + (xy[row, 1] - y) ** 2, count - 1
            if square < squares[k]:
                while k and squares[k - 1] > square:
                    squares[k], near[t, k], k = squares[k - 1], near[t, k - 1], k - 1
                squares[k], near[t, k] = square, row
    return near


@kernel
def _edges(
    tracks: Floats, track_roots: Floats, centres: Floats, objects: Floats, roots: Floats, near: Ints
) -> tuple[Floats, Ints, Ints]:
    """Return the costs of the plausible pairs, as the three arrays of a CSR matrix."""
    size = near.size + len(tracks)
    weights, columns = np.empty(size), np.empty(size, np.int32)
    starts, count = np.zeros(len(tracks) + 1, np.int32), 0
    for t in range(len(tracks)):
        x, y, own_variance, width, height, bias, amodal = tracks[t]
        for o in near[t]:
            # The object may have been named differently: also try its box of the track's kind.
            apart, variance, alike = np.inf, own_variance + objects[o, 0], _CLASS_FLOOR
            for kind in (0, 1 + int(amodal)):
                apart = min(apart, (centres[kind, o, 0] - x) ** 2 + (centres[kind, o, 1] - y) ** 2)
            if apart > _GATE * variance:
                continue
            for c in range(roots.shape[1]):
                alike += track_roots[t, c] * roots[o, c]
            cost = apart / variance / 2 + np.log(variance) / 2 - _CLASS_COST * np.log(alike) + bias
            cost += _EXTENT_COST * (abs(width - objects[o, 1]) + abs(height - objects[o, 2]))
            if cost < _UNSEEN_COST:
                weights[count], columns[count], count = cost + _COST_OFFSET, o, count + 1
        # Each track also has a column of its own, which means unseen.
        weights[count], columns[count] = _UNSEEN_COST + _COST_OFFSET, len(objects) + t
        starts[t + 1] = count = count + 1
    return weights[:count], columns[:count], starts
