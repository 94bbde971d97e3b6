"""Split proposals for what touches: a person by a wall or a friend, or two cars parked close.

Clusters are split again at a smaller cell size, and at dips between height maxima. The classifier
scores each proposal beside its parent cluster.
"""

import numpy as np

from gbnet_ros.geometry.clusters import Clusters, connect
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

# Grass and kerbs join things below this band, and branches and roofs above it.
_BAND_M = (0.35, 2.3)
_MIN_POINTS = 12
# A proposal could be a road user if it is a real part of its parent, and of this size.
_MAX_SHARE = 0.75
_MAX_SPAN_M, _MAX_FOOT_M, _MIN_TOP_M = 6.5, 0.9, 1.1
# A person who is partly hidden, or partly out of view, is a column: this wide, at least this long
# upwards, and with this many returns.
_COLUMN_WIDTH_M, _COLUMN_DEPTH_M, _COLUMN_LENGTH_M, _COLUMN_POINTS = (0.25, 1.2), 0.1, 0.4, 20
_MIN_BACKDROP_M = 2.5  # no person is this long
# A group of people has its top at head height, and is two to four shoulders wide.
_HEAD_M = (1.35, 2.1)
_GROUP_M = (0.75, 2.4)
_MAX_GROUP_POINTS = 5000
_SLOT_M = 0.11  # half a head
_HEADS_APART_M, _DIP_M = 0.4, 0.12  # two heads are this far apart, with a dip to the shoulders


def add_split_proposals(clusters: Clusters, cell_m: float) -> Clusters:
    """Append the parts into which clusters fall at `cell_m`, where they could be road users."""
    points, heights = clusters.points, clusters.heights
    band = np.flatnonzero((heights > _BAND_M[0]) & (heights < _BAND_M[1]))
    parts = Clusters.group(points, heights, connect(points, heights, band, cell_m), _MIN_POINTS)
    parents = _parents(parts.points, parts.heights, parts.rows, parts.starts, clusters.starts)
    kept = parents >= 0
    clusters = _append(clusters, parts.rows[parts.spread(kept)], parts.counts[kept], parents[kept])
    rows, counts, sources = _cut_groups(clusters.points, clusters.heights, clusters.starts)
    return _append(clusters, rows, counts, clusters.parents[sources])


def free_standing(clusters: Clusters, boxes: Floats) -> Mask:
    """Tell which proposals, of visible `boxes` [C, 7], are columns before a wall or a hedge."""
    lengths, parents = boxes[:, 3:5].max(1), clusters.parents
    found = (parents != np.arange(len(parents))) & (lengths[parents] > _MIN_BACKDROP_M)
    found &= boxes[:, 3:5].min(1) > _COLUMN_DEPTH_M
    for c in np.flatnonzero(found & (lengths < _COLUMN_WIDTH_M[1])):
        own = clusters.heights[clusters.starts[c] : clusters.starts[c + 1]]
        found[c] = _is_column(np.float32(lengths[c]), own.min(), own.max(), len(own))
    return found & (lengths < _COLUMN_WIDTH_M[1])


@kernel
def _is_column(width: np.float32, low: np.float32, top: np.float32, count: int) -> bool:
    is_slim = _COLUMN_WIDTH_M[0] < width < _COLUMN_WIDTH_M[1]
    return bool(is_slim and low + _COLUMN_LENGTH_M < top < _HEAD_M[1] and count >= _COLUMN_POINTS)


def _append(clusters: Clusters, rows: Ints, counts: Ints, parents: Ints) -> Clusters:
    points, heights = clusters.points, clusters.heights
    return Clusters(
        points=np.concatenate([points, points.take(rows, axis=0)]),
        heights=np.append(heights, heights.take(rows)),
        rows=np.append(clusters.rows, clusters.rows.take(rows)),
        starts=np.append(clusters.starts, clusters.starts[-1] + np.cumsum(counts)),
        parents=np.append(clusters.parents, parents),
    )


@kernel
def _cut_groups(points: Floats, heights: Floats, starts: Ints) -> tuple[Ints, Ints, Ints]:
    """Cut clusters that could be people shoulder to shoulder between their heads.

    Return the parts' rows and sizes, and the cluster that each came from.
    """
    rows, counts, sources = [0][:0], [0][:0], [0][:0]
    for c in range(len(starts) - 1):
        first, end = starts[c], starts[c + 1]
        if not 2 * _MIN_POINTS <= end - first <= _MAX_GROUP_POINTS:
            continue
        own = heights[first:end]
        if not (_HEAD_M[0] < own.max() < _HEAD_M[1] and own.min() < _MAX_FOOT_M):
            continue
        x, y = points[first:end, 0], points[first:end, 1]
        x, y = (
            x.astype(np.float64) - x.astype(np.float64).mean(),
            y.astype(np.float64) - y.astype(np.float64).mean(),
        )
        angle = np.arctan2(2 * (x * y).sum(), (x * x - y * y).sum()) / 2
        along = np.cos(angle) * x + np.sin(angle) * y
        if not _GROUP_M[0] < along.max() - along.min() < _GROUP_M[1]:
            continue
        slots = ((along - along.min()) / _SLOT_M).astype(np.int64)
        skyline = np.zeros(slots.max() + 1)
        for i in range(len(slots)):
            skyline[slots[i]] = max(skyline[slots[i]], own[i])
        people = _between_heads(skyline)[slots]
        for person in range(people.max() + 1 if people.max() else 0):
            members = first + np.flatnonzero(people == person)
            rows.extend(list(members))
            counts.append(len(members))
            sources.append(c)
    return np.array(rows), np.array(counts), np.array(sources)


@kernel
def _between_heads(skyline: Floats) -> Ints:
    """Number the slots by person: a new one begins in each dip between two heads."""
    people = np.zeros(len(skyline), np.int64)
    head = dip = 0
    for slot in range(len(skyline)):
        apart = (slot - head) * _SLOT_M >= _HEADS_APART_M
        lower = min(skyline[head], skyline[slot])
        if apart and lower > _HEAD_M[0] and lower - skyline[dip] > _DIP_M:
            people[dip:] += 1
            head = dip = slot
        elif skyline[slot] >= skyline[head]:
            head = dip = slot
        elif skyline[slot] < skyline[dip]:
            dip = slot
    return people


@kernel
def _parents(
    points: Floats, heights: Floats, rows: Ints, starts: Ints, parent_starts: Ints
) -> Ints:
    """Return the cluster of each part, or -1 for one that cannot be a road user."""
    parents = np.full(len(starts) - 1, -1)
    for p in range(len(parents)):
        first, end = starts[p], starts[p + 1]
        parent = np.searchsorted(parent_starts, rows[first], side="right") - 1
        # The finer grid is not nested in the coarse one, so a rare part straddles two clusters.
        if rows[end - 1] >= parent_starts[parent + 1]:
            continue
        if end - first >= _MAX_SHARE * (parent_starts[parent + 1] - parent_starts[parent]):
            continue
        x, y, own = points[first:end, 0], points[first:end, 1], heights[first:end]
        span, low, top = np.hypot(x.max() - x.min(), y.max() - y.min()), own.min(), own.max()
        is_whole = span < _MAX_SPAN_M and low < _MAX_FOOT_M and top > _MIN_TOP_M
        if is_whole or _is_column(span, low, top, end - first):
            parents[p] = parent
    return parents
