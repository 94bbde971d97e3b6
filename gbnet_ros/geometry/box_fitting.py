"""L-shape fitting: the upright box whose sides lie closest to a cluster's points."""

import numpy as np

from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.utils.arrays import Floats, Ints, kernel

_ANGLES = np.radians(np.arange(-45, 45, 1.5))  # about the line of sight
_FIT_POINTS = 64
_CLOSENESS_M = 0.15  # keeps a point on a side from outweighing all others
_MIN_SIZE_M = 0.05


def fit_boxes(clusters: Clusters, sample: Floats) -> tuple[Floats, Floats]:
    """Return tight boxes [C, 7], and the lowest and highest heights above the ground [C, 2].

    The heading comes from `sample` [C, N, 3], and x points away from the sensor. It is the one that
    puts most points close to a side, which suits the L that a LiDAR sees of a car; the smallest
    rectangle would lie along its diagonal.
    """
    boxes, heights = _fit_boxes(clusters.points, clusters.heights, clusters.starts, sample, _ANGLES)
    boxes[:, 3:6] = boxes[:, 3:6].clip(_MIN_SIZE_M)
    return boxes, heights


@kernel
def _fit_boxes(
    points: Floats, heights: Floats, starts: Ints, sample: Floats, angles: Floats
) -> tuple[Floats, Floats]:
    boxes = np.empty((len(sample), 7))
    spans = np.empty((len(sample), 2))
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    along = np.empty((2, _FIT_POINTS, len(angles)), np.float32)
    for c in range(len(sample)):
        picks = sample[c, : min(_FIT_POINTS, starts[c + 1] - starts[c])]
        bearing = np.arctan2(picks[:, 1].sum(), picks[:, 0].sum())
        bc, bs = np.float32(np.cos(bearing)), np.float32(np.sin(bearing))
        low = np.full((2, len(angles)), np.inf, np.float32)
        high = -low
        for i in range(len(picks)):
            x, y = bc * picks[i, 0] + bs * picks[i, 1], bc * picks[i, 1] - bs * picks[i, 0]
            for a in range(len(angles)):
                along[0, i, a], along[1, i, a] = cos[a] * x + sin[a] * y, cos[a] * y - sin[a] * x
            for k in range(2):
                for a in range(len(angles)):
                    low[k, a] = min(low[k, a], along[k, i, a])
                    high[k, a] = max(high[k, a], along[k, i, a])
        closeness = np.zeros(len(angles), np.float32)
        for i in range(len(picks)):
            for a in range(len(angles)):
                u, v = along[0, i, a], along[1, i, a]
                gap = min(min(u - low[0, a], high[0, a] - u), min(v - low[1, a], high[1, a] - v))
                closeness[a] += np.float32(1) / (gap + np.float32(_CLOSENESS_M))
        yaw = bearing + angles[np.argmax(closeness)]

        yc, ys = np.float32(np.cos(yaw)), np.float32(np.sin(yaw))
        u0 = v0 = z0 = h0 = np.float32(np.inf)
        u1 = v1 = z1 = h1 = np.float32(-np.inf)
        for row in range(np.uint32(starts[c]), np.uint32(starts[c + 1])):
            x, y, z, h = points[row, 0], points[row, 1], points[row, 2], heights[row]
            u, v = yc * x + ys * y, yc * y - ys * x
            u0, v0, z0, h0 = min(u0, u), min(v0, v), min(z0, z), min(h0, h)
            u1, v1, z1, h1 = max(u1, u), max(v1, v), max(z1, z), max(h1, h)
        u, v = (u0 + u1) / 2, (v0 + v1) / 2
        boxes[c, 0], boxes[c, 1], boxes[c, 2] = yc * u - ys * v, ys * u + yc * v, (z0 + z1) / 2
        boxes[c, 3], boxes[c, 4] = u1 - u0, v1 - v0
        boxes[c, 5], boxes[c, 6] = z1 - z0, yaw
        spans[c, 0], spans[c, 1] = h0, h1
    return boxes, spans
