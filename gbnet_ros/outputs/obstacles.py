"""The returns that a robot could hit."""

import numpy as np

from gbnet_ros.io.pointcloud2 import header_of
from gbnet_ros.io.types import msg, serialise
from gbnet_ros.outputs import cdr
from gbnet_ros.outputs.output_frame import OutputFrame
from gbnet_ros.result import Result
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

_UNDER_A_DOOR_M = 1.9  # The lowest standard door is 1.98 m high, and heights have their noise.
_OVER_THE_SENSOR_M = 0.15  # for its housing
#: Far out, the ground is seldom seen, and a road may have climbed by this much a metre.
_KNOWN_GROUND_M, _UNSEEN_GRADE = 20.0, 0.05
_FLOAT32_REACH_M = 1e5  # Nav2 reads only float32, which is within a centimetre up to here.
_FLOAT32, _FLOAT64 = 7, 8


def has_ground(result: Result) -> bool:
    return result.level.found or result.level.remembered


def within_reach(result: Result, chosen: Mask) -> Mask:
    """Tell which `chosen` points [M] of the preprocessed frame do not pass over the robot."""
    frame = result.frame
    if frame.is_planar:
        return chosen
    sensor_m = float(frame.eyes[:, 2].max())
    robot_m = result.config.grid.robot_height_m
    robot_m = robot_m or max(_UNDER_A_DOOR_M, sensor_m + _OVER_THE_SENSOR_M)
    if has_ground(result):
        return _lower_than(frame.points, frame.ground.heights, chosen, robot_m)
    # Heights are a guess. All that is sure is that the ground is not above the sensor.
    heights = frame.points[:, 2] - np.float32(result.level.height_m)
    low = _lower_than(frame.points, heights, chosen, robot_m)
    if "ceiling" in result.legend.labels:
        ceiling = frame.gather(result.labels) == result.legend.labels.index("ceiling")
        low &= ~(ceiling & (heights > _OVER_THE_SENSOR_M))
    return low


def obstacle_points(result: Result) -> bytes:
    """Return a PointCloud2 of `x y z`, whatever object a return is in, or none."""
    frame, target = result.frame, OutputFrame.of(result)
    matrix = np.eye(4) if target.matrix is None else target.matrix
    is_far = np.abs(target.points(result.level.origin)).max() > _FLOAT32_REACH_M
    size = 8 if is_far else 4
    owners = frame.surfaces.owners if frame.surfaces else None
    xyz = np.empty((len(frame.rows), 3), f"<f{size}")
    source = np.require(result.cloud.xyz, requirements=["C", "A", "W"])
    count = _collect(source, frame.rows, owners, within_reach(result, frame.obstacles), matrix, xyz)
    fields = [
        msg.PointField(name, size * axis, _FLOAT64 if is_far else _FLOAT32, 1)
        for axis, name in enumerate("xyz")
    ]
    step, nothing = 3 * size, np.empty(0, np.uint8)
    empty = msg.PointCloud2(
        header_of(target.cloud), 1, count, fields, False, step, step * count, nothing, True
    )
    # It ends with the data's length and is_dense. Joining copies the points once, not thrice.
    return b"".join((serialise(empty)[:-5], cdr.count(step * count), xyz[:count].data, b"\1"))


@kernel
def _lower_than(points: Floats, heights: Floats, chosen: Mask, limit_m: float) -> Mask:
    low, flat = np.empty(len(points), np.bool_), points.ravel()
    limit, known, grade = (
        np.float32(limit_m),
        np.float32(_KNOWN_GROUND_M),
        np.float32(_UNSEEN_GRADE),
    )
    for i in range(len(points)):
        x, y = flat[3 * i], flat[3 * i + 1]
        doubt = grade * max(np.sqrt(x * x + y * y) - known, np.float32(0))
        low[i] = chosen[i] & (not heights[i] > limit + doubt)
    return low


@kernel
def _collect(
    xyz: Floats, rows: Ints, owners: Ints | None, chosen: Mask, matrix: Floats, target: Floats
) -> int:
    """Write the moved returns of the `chosen` points, or voxels, and return their number."""
    (a, b, c, d), (e, f, g, h), (k, m, n, o) = matrix[0], matrix[1], matrix[2]
    source, flat, at = xyz.ravel(), target.ravel(), 0
    for i in range(len(rows)):
        if chosen[np.uint32(i if owners is None else owners[i])]:
            row = 3 * rows[i]
            x, y, z = source[np.uint32(row)], source[np.uint32(row + 1)], source[np.uint32(row + 2)]
            flat[np.uint32(at)] = a * x + b * y + c * z + d
            flat[np.uint32(at + 1)] = e * x + f * y + g * z + h
            flat[np.uint32(at + 2)] = k * x + m * y + n * z + o
            at += 3
    return at // 3
