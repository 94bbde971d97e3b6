"""What is left out of the objects: the world beyond a box, and the robot itself."""

import numpy as np

from gbnet_ros.arrays import Floats, Ints, Mask, kernel
from gbnet_ros.config import CropConfig
from gbnet_ros.geometry.clusters import Clusters


def crop(points: Floats, rows: Ints, config: CropConfig) -> Ints:
    """Return those of `rows` whose points are inside the crop box and outside the body box."""
    return _crop(
        points, rows, np.array(config.box_m, np.float32), np.array(config.body_m, np.float32)
    )


def without_body(clusters: Clusters, points: Floats, sensor_height_m: float) -> Clusters:
    """Drop a roof, rack or deck: flat things just under the sensor and on all sides of it.

    Each condition keeps obstacles in. A person beside the robot is tall, or reaches the ground, or
    is on one side only. Lengths scale with the sensor's height, as robots do.
    """
    close = _close_and_flat(clusters.points, clusters.starts, sensor_height_m)
    if not close.any():
        return clusters
    own = clusters.spread(close)
    # Stray returns from a bonnet are too few to be a cluster, but they show where the body is.
    witnesses = _under_sensor(points, sensor_height_m)
    witnesses[clusters.rows[~own]] = False
    bearings = np.sort(np.arctan2(points[witnesses, 1], points[witnesses, 0]))
    if np.diff(bearings, append=bearings[0] + 2 * np.pi).max() >= np.pi:
        return clusters
    return clusters.regroup(clusters.spread(np.where(close, -1, np.arange(len(close)))))[0]


@kernel
def _crop(points: Floats, rows: Ints, box: Floats, body: Floats) -> Ints:
    kept = np.empty(len(rows), np.int64)
    count = 0
    for row in rows:
        inside = own = True
        for axis in range(3):
            value = points[np.uint32(row), axis]
            inside &= (box[2 * axis] <= value) & (value <= box[2 * axis + 1])
            own &= (body[2 * axis] < value) & (value < body[2 * axis + 1])
        kept[count] = row
        count += inside and not own
    return kept[:count]


@kernel
def _is_under_sensor(point: Floats, height_m: float) -> bool:
    near = point[0] * point[0] + point[1] * point[1] < (1.6 * height_m) ** 2
    return bool(near & (point[2] > 0.4 * height_m) & (point[2] < 1.05 * height_m))


@kernel
def _under_sensor(points: Floats, height_m: float) -> Mask:
    found = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        found[i] = _is_under_sensor(points[i], height_m)
    return found


@kernel
def _close_and_flat(points: Floats, starts: Ints, height_m: float) -> Mask:
    found = np.zeros(len(starts) - 1, np.bool_)
    for c in range(len(found)):
        nearest, low, high = np.inf, np.inf, -np.inf
        for point in points[starts[c] : starts[c + 1]]:
            if not _is_under_sensor(point, height_m):
                break
            nearest = min(nearest, np.hypot(point[0], point[1]))
            low, high = min(low, point[2]), max(high, point[2])
        else:
            found[c] = nearest < 1.05 * height_m and high - low < 0.3 * height_m
    return found
