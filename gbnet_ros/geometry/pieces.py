"""Second guesses at what touches: a person by a wall, or two cars parked close."""

import numpy as np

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
    heights = clusters.heights
    band = np.flatnonzero((heights > _BAND_M[0]) & (heights < _BAND_M[1]))
    ids = connect(clusters.points, heights, band, cell_m)
    pieces = Clusters.group(clusters.points, heights, ids, _MIN_POINTS)
    if not len(pieces):
        return clusters
    firsts = pieces.starts[:-1]
    # A finer grid is not nested in the coarse one, so a rare piece straddles two clusters.
    parents, last = (
        np.searchsorted(clusters.starts, end.reduceat(pieces.rows, firsts), side="right") - 1
        for end in (np.minimum, np.maximum)
    )
    x, y = pieces.points[:, 0], pieces.points[:, 1]
    span = np.hypot(
        *(np.maximum.reduceat(v, firsts) - np.minimum.reduceat(v, firsts) for v in (x, y))
    )
    kept = (
        (parents == last)
        & (pieces.counts < _MAX_SHARE * clusters.counts[parents])
        & (span < _MAX_SPAN_M)
        & (np.minimum.reduceat(pieces.heights, firsts) < _MAX_FOOT_M)
        & (np.maximum.reduceat(pieces.heights, firsts) > _MIN_TOP_M)
    )
    rows = pieces.rows[np.repeat(kept, pieces.counts)]
    return Clusters(
        points=np.concatenate([clusters.points, clusters.points.take(rows, axis=0)]),
        heights=np.append(heights, heights[rows]),
        rows=np.append(clusters.rows, clusters.rows[rows]),
        starts=np.append(clusters.starts, clusters.starts[-1] + np.cumsum(pieces.counts[kept])),
        parents=np.append(clusters.parents, parents[kept]),
    )
