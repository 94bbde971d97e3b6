"""A result as a nav_msgs/OccupancyGrid: level, and around the sensor."""

from typing import NamedTuple

import numpy as np

from gbnet_ros.io.pointcloud2 import header_of
from gbnet_ros.io.types import msg, serialise
from gbnet_ros.outputs import occupancy
from gbnet_ros.outputs.grid_memory import GridMemory
from gbnet_ros.outputs.obstacles import has_ground, within_reach
from gbnet_ros.outputs.output_frame import OutputFrame, quaternion
from gbnet_ros.preprocess.diagnosis import blindness
from gbnet_ros.result import Result
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

FREE, OCCUPIED, UNKNOWN = 0, 100, -1
#: Nav2 ignores the orientation of a grid's origin. At this tilt, that costs 8 cm in 20 m.
_UPRIGHT_COSINE = np.cos(np.radians(5))
#: A drop's edge lies somewhere between two rings. Marking all of a wide gap would block the road.
_BRINK_M = 0.5


class _Placement(NamedTuple):
    frame: OutputFrame
    corner: Floats  # [3], in that frame
    rotation: Floats  # from the grid's axes to that frame's
    matrix: Floats  # 3 x 4, from the levelled frame to cells; z stays the levelled one
    unlevel: Floats  # 4 x 4, from the levelled frame to the cloud's


def grid(result: Result, memory: GridMemory | None = None) -> bytes:
    """Return 0 where ground was seen, 100 for obstacles, kerbs and drops, and -1 elsewhere."""
    config = result.config.grid
    placement = _place(result)
    cells = np.zeros((config.width, config.width), np.uint8)
    if not blindness(result.cloud, result.frame):
        _enter_returns(cells, result, placement.matrix)
        if memory and result.to_fixed is not None:
            memory.update(cells, result, placement.matrix, result.to_fixed @ placement.unlevel)
    header = header_of(placement.frame.cloud)
    origin = msg.Pose(
        msg.Point(*placement.corner),
        msg.Quaternion(*quaternion(placement.rotation)),
    )
    info = msg.MapMetaData(header.stamp, config.resolution_m, *cells.shape, origin)
    return serialise(msg.OccupancyGrid(header, info, _values(cells.ravel())))


def _place(result: Result) -> _Placement:
    """Choose a frame whose z is up, where TF has one, and lay the grid along its axes."""
    config, level, frame = result.config.grid, result.level, OutputFrame.of(result)
    if frame.matrix is None and result.upright and result.upright[1][2, 2] < _UPRIGHT_COSINE:
        frame = OutputFrame.at(result, *result.upright)
    foot, middle = frame.points(level.foot), np.array([1, 1, 0]) * (config.width // 2)
    matrix, unlevel = np.eye(3, 4), np.eye(4)
    unlevel[:3, :3], unlevel[:3, 3] = level.rotation.T, level.foot
    if frame.matrix is None:
        rotation = unlevel[:3, :3]
        corner = foot - rotation @ middle * config.resolution_m
        matrix[:, 3] = middle * config.resolution_m
    else:
        # Whole cells from the frame's origin, so that a standing thing keeps its cells.
        rotation, corner = np.eye(3), foot.copy()
        corner[:2] = ((foot / config.resolution_m).round() - middle)[:2] * config.resolution_m
        matrix[:2, :3] = frame.matrix[:2, :3] @ unlevel[:3, :3]
        matrix[:, 3] = foot - corner
    return _Placement(frame, corner, rotation, matrix / config.resolution_m, unlevel)


def _enter_returns(cells: Ints, result: Result, matrix: Floats) -> None:
    frame, config = result.frame, result.config
    ground, cell_m = frame.ground, config.grid.resolution_m
    standing = within_reach(result, ~ground.mask)
    kinds = _kinds(ground.mask, ground.drops, standing, frame.obstacles)
    kinds[frame.noise] = occupancy.NOTHING
    limits = occupancy.Limits(
        gap=config.grid.max_gap_m / cell_m,
        step=config.grid.max_step_m / cell_m,
        slope=float(config.ground.max_slope),
        drop=config.ground.drop_m / cell_m if has_ground(result) else np.inf,
        brink=_BRINK_M / frame.environment.scale / cell_m,
        is_planar=frame.is_planar,
    )
    eyes = frame.eyes @ matrix[:, :3].T + matrix[:, 3]
    sensors = frame.sensor_ids() if len(eyes) > 1 else None
    for number, eye in enumerate(eyes):
        own = slice(None) if sensors is None else np.flatnonzero(sensors == number)
        points = frame.points if isinstance(own, slice) else frame.points.take(own, axis=0)
        occupancy.add_view(cells, points, kinds[own], matrix, eye, limits)


@kernel
def _kinds(ground: Mask, drops: Mask, standing: Mask, obstacles: Mask) -> Ints:
    """What stands there and is no obstacle was cropped, or is the robot: neither is free."""
    kinds = np.empty(len(ground), np.uint8)
    for i in range(len(ground)):
        below = max(np.uint8(ground[i] * occupancy.GROUND), np.uint8(drops[i] * occupancy.EDGE))
        above = np.uint8(occupancy.MASKED + obstacles[i] * (occupancy.OBSTACLE - occupancy.MASKED))
        kinds[i] = max(below, np.uint8(standing[i] * above))
    return kinds


@kernel
def _values(cells: Ints) -> Ints:
    values = np.empty(len(cells), np.int8)
    for i in range(len(cells)):
        unblocked = FREE if cells[i] == occupancy.GROUND else UNKNOWN
        values[i] = OCCUPIED if cells[i] >= occupancy.EDGE else unblocked
    return values
