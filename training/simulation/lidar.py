"""A spinning LiDAR, ray cast against convex solids."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from gbnet_ros.utils.arrays import Floats, Ints, kernel

from .solids import Thing


@dataclass(frozen=True)
class Lidar:
    beams: int = 64
    columns: int = 1900
    lowest_deg: float = -24.8
    highest_deg: float = 2.5
    height_m: float = 1.73
    noise_m: float = 0.015
    range_m: float = 100.0


@dataclass(frozen=True)
class Scan:
    """Returns and the truth about them, in the sensor's frame."""

    xyz: Floats  # [N, 3]
    owners: Ints  # [N], the thing that each return came from
    rays: Ints  # [N], as column * beams + beam
    boxes: Floats  # [things, 7]


class World:
    """Things packed for ray casting. Each moves along its heading at its own speed."""

    def __init__(self, things: list[Thing]) -> None:
        self.things = things
        solids, owners = [], []
        for number, thing in enumerate(things):
            matrix = Rotation.from_euler("z", thing.yaw).as_matrix()
            solids += [solid.moved(matrix, thing.position) for solid in thing.solids]
            owners += [number] * len(thing.solids)
        self._owners = np.array(owners)
        self._planes = np.vstack([solid.planes for solid in solids])
        self._starts = np.cumsum([0, *(len(solid.planes) for solid in solids)])
        self._bounds = np.array([(s.vertices.min(0), s.vertices.max(0)) for s in solids])
        self._materials = np.array([solid.material for solid in solids])
        self._velocities = np.array([thing.velocity for thing in things])
        self._boxes = np.array([thing.box for thing in things])

    def scan(self, lidar: Lidar, x: float, y: float, time_s: float, seed: int) -> Scan:
        origins = np.array([x, y, lidar.height_m]) - self._velocities * time_s
        elevations = np.radians(np.linspace(lidar.lowest_deg, lidar.highest_deg, lidar.beams))
        xyz, solids, rays = _cast(
            (self._planes, self._starts, self._bounds, self._materials, origins[self._owners]),
            (elevations, lidar.columns, float(lidar.range_m), lidar.noise_m),
            seed,
        )
        boxes = self._boxes.copy()
        boxes[:, :3] -= origins
        return Scan(xyz, self._owners[solids], rays, boxes)


@kernel
def _cast(
    world: tuple[Floats, Ints, Floats, Floats, Floats],
    sensor: tuple[Floats, int, float, float],
    seed: int,
) -> tuple[Floats, Ints, Ints]:
    planes, starts, bounds, materials, origins = world
    elevations, columns, range_m, noise_m = sensor
    np.random.seed(seed)  # noqa: NPY002 (Numba's own generator, not NumPy's)
    step = 2 * np.pi / columns
    cos, sin = np.cos(np.arange(columns) * step), np.sin(np.arange(columns) * step)
    slopes = np.tan(elevations)
    # Rays are (cos, sin, slope), so distances along them are horizontal.
    reach = np.full((columns, len(slopes)), range_m)
    hit = np.full((columns, len(slopes)), -1)
    enter, leave = np.empty(len(slopes)), np.empty(len(slopes))
    for s in range(len(origins)):
        low, high = bounds[s, 0] - origins[s], bounds[s, 1] - origins[s]
        near, first, last = _window(low, high, step)
        if near > range_m:
            continue
        own = planes[starts[s] : starts[s + 1]]
        room = -(own[:, 3] + (own[:, :3] * origins[s]).sum(1))
        for turn in range(first, last):
            c = turn % columns
            enter[:], leave[:] = 0.0, np.inf
            for p in range(len(own)):
                level, climb, space = own[p, 0] * cos[c] + own[p, 1] * sin[c], own[p, 2], room[p]
                for b in range(len(slopes)):
                    closing = level + climb * slopes[b]
                    crossing = space / closing
                    enter[b] = max(enter[b], crossing) if closing < 0 else enter[b]
                    leave[b] = min(leave[b], crossing) if closing >= 0 else leave[b]
            for b in range(len(slopes)):
                if 0 < enter[b] < min(leave[b], reach[c, b]):
                    chance = np.random.random(3)  # noqa: NPY002
                    distance = enter[b] - materials[s, 2] * np.log(1 - chance[0])
                    if chance[1] < materials[s, 0] and distance < min(leave[b], reach[c, b]):
                        reach[c, b] = distance
                        echoes = materials[s, 1] ** (0.4 + distance / 25)
                        hit[c, b] = s if chance[2] < echoes else -1
    column, beam = np.nonzero(hit >= 0)
    xyz = np.empty((len(beam), 3), np.float32)
    for i in range(len(beam)):
        c, b = column[i], beam[i]
        distance = reach[c, b] + np.random.normal(0, noise_m)  # noqa: NPY002
        xyz[i, 0], xyz[i, 1], xyz[i, 2] = distance * cos[c], distance * sin[c], distance * slopes[b]
    rays = column * len(slopes) + beam
    return xyz, hit.ravel()[rays], rays


@kernel
def _window(low: Floats, high: Floats, step: float) -> tuple[float, int, int]:
    """Return the distance to a bounding box, and the columns that can see it."""
    near = np.hypot(max(low[0], -high[0], 0.0), max(low[1], -high[1], 0.0))
    if near == 0:
        return near, 0, round(2 * np.pi / step)
    middle = np.arctan2(low[1] + high[1], low[0] + high[0])
    right = left = 0.0
    for x in (low[0], high[0]):
        for y in (low[1], high[1]):
            offset = (np.arctan2(y, x) - middle + np.pi) % (2 * np.pi) - np.pi
            right, left = min(right, offset), max(left, offset)
    return near, int(np.floor((middle + right) / step)), int(np.ceil((middle + left) / step)) + 1
