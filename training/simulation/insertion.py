"""Obstacles cast into a real scan along its own rays, so that they hide what they should."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from gbnet_ros.utils.arrays import Floats, Ints, Mask

from .obstacles import obstacle
from .rays import Things
from .road_users import pedestrian
from .solids import Thing

_NOISE_M = 0.015
_CLEARANCE_M = 0.6  # to whatever is not road, and to each other
_PATCH_M = 1.5  # The road within this distance gives an obstacle's height.
_MIN_PATCH_POINTS = 12
_DRAWS = 60


@dataclass(frozen=True)
class Insertion:
    xyz: Floats  # [N, 3], row for row with the scan
    owners: Ints  # [N], into `things`, or -1
    things: list[Thing]


class Road:
    """A scan [N, 3] with its sensor at the origin and z up, and which of its returns are road."""

    def __init__(self, xyz: Floats, is_road: Mask) -> None:
        self._xyz, self._road = xyz, xyz[is_road]
        self._road_tree = KDTree(self._road[:, :2])
        reach = np.hypot(xyz[:, 0], xyz[:, 1])
        #: The radius of the blind zone, in which no ray meets the road.
        self.blind_m = float(np.quantile(reach[is_road], 0.01))
        near = ~is_road & (xyz[:, 2] < 0) & (reach > 0.7 * self.blind_m)
        self._other_tree = KDTree(xyz[near, :2])

    def insert(self, rng: Generator, wanted: list[tuple[Thing, float]]) -> Insertion:
        """Stand each thing on free road at about its range. One that finds no room is left out."""
        things: list[Thing] = []
        for thing, range_m in wanted:
            if self._place(rng, thing, range_m, things):
                things.append(thing)
        ranges = np.linalg.norm(self._xyz, axis=1).clip(1e-6)
        rays, owners = self._xyz / ranges[:, None], np.full(len(ranges), -1)
        if things:
            ranges, owners = Things(things).cast(np.zeros(3), rays, ranges)
        echoes = (owners >= 0) & np.isfinite(ranges)
        xyz = self._xyz.copy()
        xyz[owners >= 0] = 0  # as drivers write a ray with no echo
        xyz[echoes] = rays[echoes] * rng.normal(ranges[echoes], _NOISE_M)[:, None]
        return Insertion(xyz, np.where(echoes, owners, -1), things)

    def insert_random(self, rng: Generator, count: int = 8) -> Insertion:
        """Half stand around the edge of the blind zone, and half up to 20 m beyond it."""
        ranges = np.append(
            self.blind_m * rng.uniform(0.8, 1.2, count // 2),
            self.blind_m + rng.uniform(1, 20, count - count // 2),
        )
        things = [pedestrian(rng) if rng.random() < 0.1 else obstacle(rng) for _ in ranges]
        return self.insert(rng, list(zip(things, ranges, strict=True)))

    def _place(self, rng: Generator, thing: Thing, range_m: float, others: list[Thing]) -> bool:
        room_m = float(np.linalg.norm(thing.size[:2])) / 2 + _CLEARANCE_M
        for bearing in rng.uniform(0, 2 * np.pi, _DRAWS):
            way = np.array([np.cos(bearing), np.sin(bearing)])
            seen = max(range_m, self.blind_m) * way
            patch = self._road[self._road_tree.query_ball_point(seen, _PATCH_M)]
            if len(patch) < _MIN_PATCH_POINTS or self._other_tree.query(range_m * way)[0] < room_m:
                continue
            gaps = [np.hypot(*o.position[:2] - range_m * way) - o.size[0] / 2 for o in others]
            if min(gaps, default=np.inf) > room_m:
                x, y = range_m * way
                thing.place(x, y, float(np.median(patch[:, 2])), rng.uniform(0, np.pi))
                return True
        return False
