"""Second guesses at what touches: a person by a wall, or two cars parked close."""

import numpy as np

from gbnet_ros.arrays import Floats, Ints, kernel
from gbnet_ros.geometry.clusters import Clusters, connect

# Grass and kerbs join things below this band, and branches and roofs above it.
_BAND_M = (0.35, 2.3)
_MIN_POINTS = 12
_MAX_SHARE = 0.75
_MAX_SPAN_M = 6.5
_MAX_FOOT_M = 0.9
_MIN_TOP_M = 1.1


def with_pieces(clusters: Clusters, cell_m: float) -> Clusters:
    """Append the pieces into which clusters fall at `cell_m`, where they could be road users."""
    points, heights = clusters.points, clusters.heights
    band = np.flatnonzero((heights > _BAND_M[0]) & (heights < _BAND_M[1]))
    pieces = Clusters.group(points, heights, connect(points, heights, band, cell_m), _MIN_POINTS)
    parents = _parents(pieces.points, pieces.heights, pieces.rows, pieces.starts, clusters.starts)
    kept = parents >= 0
    rows = pieces.rows[pieces.spread(kept)]
    return Clusters(
        points=np.concatenate([points, points.take(rows, axis=0)]),
        heights=np.append(heights, heights.take(rows)),
        rows=np.append(clusters.rows, clusters.rows.take(rows)),
        starts=np.append(clusters.starts, clusters.starts[-1] + np.cumsum(pieces.counts[kept])),
        parents=np.append(clusters.parents, parents[kept]),
    )


@kernel
def _parents(
    points: Floats, heights: Floats, rows: Ints, starts: Ints, parent_starts: Ints
) -> Ints:
    """Return the cluster of each piece, or -1 for a piece that is not worth a second guess."""
    parents = np.full(len(starts) - 1, -1)
    for p in range(len(parents)):
        first, end = starts[p], starts[p + 1]
        parent = np.searchsorted(parent_starts, rows[first], side="right") - 1
        # The finer grid is not nested in the coarse one, so a rare piece straddles two clusters.
        if rows[end - 1] >= parent_starts[parent + 1]:
            continue
        if end - first >= _MAX_SHARE * (parent_starts[parent + 1] - parent_starts[parent]):
            continue
        x, y, own = points[first:end, 0], points[first:end, 1], heights[first:end]
        small = np.hypot(x.max() - x.min(), y.max() - y.min()) < _MAX_SPAN_M
        if small and own.min() < _MAX_FOOT_M and own.max() > _MIN_TOP_M:
            parents[p] = parent
    return parents
