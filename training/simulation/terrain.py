"""Ground of any shape, as a sum of piecewise-linear profiles that rays can be cast at exactly."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gbnet_ros.utils.arrays import Floats, Ints, kernel

EDGE_M = 400.0  # Profiles run this far, which is past any sensor's range.


class Surface(IntEnum):
    """What a return came from. Where profiles disagree, the later one of the first four holds."""

    FLOOR = 0  # ground that a robot can reach from where it stands, kerbs and ramps included
    RAISED = 1  # gentle ground beyond a rise that it cannot take
    SUNKEN = 2  # gentle ground beyond a drop
    STEEP = 3  # a bank, a ditch's side or a flight of stairs
    WALL = 4
    CEILING = 5
    THING = 6  # whatever stands on the ground
    BODY = 7  # the robot itself


@dataclass(frozen=True)
class Profile:
    """Heights along one direction, which stay the same across it."""

    heading: float
    knots: Floats  # [K, 3]: distance, height, and the Surface from there to the next knot

    @classmethod
    def of(cls, heading: float, knots: ArrayLike) -> "Profile":
        """Continue rising `knots` on the level to either edge. The first stretch is the last's."""
        rows = np.array(knots, float)
        first, last = (-EDGE_M, *rows[0, 1:]), (EDGE_M, *rows[-1, 1:])
        return cls(heading, np.vstack([first, rows, last]))

    def along(self, xy: Floats) -> Floats:
        return xy[..., 0] * np.cos(self.heading) + xy[..., 1] * np.sin(self.heading)


def swell(rng: Generator, spacing_m: float, slope: float) -> Profile:
    """Random bumps `spacing_m` apart, with `slope` as the standard deviation of their slopes."""
    at = np.arange(-120, 120, spacing_m) + rng.uniform(0, spacing_m)
    heights = rng.normal(0, slope * spacing_m / np.sqrt(2), len(at))
    heights -= np.interp(0, at, heights)
    return Profile.of(rng.uniform(0, np.pi), np.column_stack([at, heights, np.zeros(len(at))]))


@dataclass(frozen=True)
class Terrain:
    """`shapes` are kerbs, banks and ramps; `swells` bend the surface that carries the sensor."""

    shapes: tuple[Profile, ...] = ()
    swells: tuple[Profile, ...] = ()

    def height(self, xy: ArrayLike) -> Floats:
        at = np.asarray(xy, float)
        heights = [np.interp(p.along(at), *p.knots.T[:2]) for p in self.shapes + self.swells]
        return sum(heights, np.zeros(at.shape[:-1]))

    def surface(self, xy: ArrayLike) -> Ints:
        at = np.asarray(xy, float)
        kinds = np.zeros(at.shape[:-1], int)
        for p in self.shapes:
            stretches = np.searchsorted(p.knots[:, 0], p.along(at)) - 1
            kinds = np.maximum(kinds, p.knots[stretches, 2].astype(int))
        return kinds

    def normal(self, reach_m: float) -> Floats:
        """Return the normal of the plane that fits the swells within `reach_m` of the origin."""
        xy = np.mgrid[-1:1:15j, -1:1:15j].reshape(2, -1).T * reach_m
        slopes = np.linalg.lstsq(xy, Terrain((), self.swells).height(xy), rcond=None)[0]
        return np.append(-slopes, 1) / np.sqrt(1 + slopes @ slopes)

    def cast(self, eye: Floats, rays: Floats, reach_m: float) -> Floats:
        """Return the range to the ground along each unit ray [N, 3], or infinity past `reach_m`."""
        profiles = self.shapes + self.swells or (Profile.of(0, [(0, 0, 0)]),)
        return _cast(
            np.vstack([p.knots[:, :2] for p in profiles]),
            np.cumsum([0, *(len(p.knots) for p in profiles)]),
            np.array([(np.cos(p.heading), np.sin(p.heading)) for p in profiles]),
            sum(p.knots[:, 1].max() for p in profiles),
            (eye, rays, reach_m),
        )


@kernel
def _cast(
    knots: Floats, starts: Ints, ways: Floats, top_m: float, sensor: tuple[Floats, Floats, float]
) -> Floats:
    """Walk each ray from knot to knot. Between two, its height above the ground is linear."""
    eye, rays, reach_m = sensor
    count = len(ways)
    slopes = (knots[1:, 1] - knots[:-1, 1]) / (knots[1:, 0] - knots[:-1, 0])
    here = ways[:, 0] * eye[0] + ways[:, 1] * eye[1]
    first, clearance = np.empty(count, np.int64), eye[2]
    for p in range(count):
        k = first[p] = starts[p] + np.searchsorted(knots[starts[p] : starts[p + 1], 0], here[p]) - 1
        clearance -= knots[k, 1] + slopes[k] * (here[p] - knots[k, 0])
    ranges = np.full(len(rays), np.inf)
    stretch, pace, leaves = first.copy(), np.empty(count), np.empty(count)
    for i in range(len(rays)):
        climb, gap, travelled = rays[i, 2], clearance, 0.0
        for p in range(count):
            stretch[p], pace[p] = first[p], ways[p, 0] * rays[i, 0] + ways[p, 1] * rays[i, 1]
            leaves[p] = abs((knots[first[p] + (pace[p] > 0), 0] - here[p]) / pace[p])
            climb -= slopes[first[p]] * pace[p]
        while travelled < reach_m and (rays[i, 2] < 0 or eye[2] + travelled * rays[i, 2] < top_m):
            p = 0
            for other in range(1, count):
                p = other if leaves[other] < leaves[p] else p
            run = min(leaves[p], reach_m) - travelled
            if gap + climb * run <= 0:
                ranges[i] = travelled - gap / climb
                break
            gap, travelled = gap + climb * run, leaves[p]
            if travelled < reach_m:
                k = stretch[p] + (1 if pace[p] > 0 else -1)
                climb += (slopes[stretch[p]] - slopes[k]) * pace[p]
                stretch[p], leaves[p] = k, (knots[k + (pace[p] > 0), 0] - here[p]) / pace[p]
    return ranges
