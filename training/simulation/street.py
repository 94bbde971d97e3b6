"""Streets laid out at random along the x axis, and drives through them."""

from collections.abc import Callable, Iterator
from typing import SupportsIndex

import numpy as np
from numpy.random import Generator

from . import road_users, scenery
from .lidar import Lidar, Scan, World
from .plan import Plan
from .solids import Thing, block

SPEED_M_S = 8.0
_HALF_LENGTH_M = 75.0
_LANE_M = 3.3
_KERB_M = 0.11
_Maker = Callable[[Generator], Thing]


class _Street(Plan):
    def row(
        self, make: _Maker, y: float, gap_m: float, yaw: float, *, speed_m_s: float = 0
    ) -> None:
        """Line things up along the street, with their nearer sides at `y`."""
        x = -_HALF_LENGTH_M
        while (x := x + 0.4 + self.rng.exponential(gap_m)) < _HALF_LENGTH_M:
            thing = make(self.rng)
            thing.speed_m_s = speed_m_s
            along, across = (
                np.abs([[np.cos(yaw), np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]]) @ thing.size[:2]
            )
            skew, shift = (0, 0) if speed_m_s else self.rng.normal(0, (0.03, 0.15))
            self.add(thing.place(x + along / 2, y + np.sign(y) * across / 2 + shift, 0, yaw + skew))
            x += along

    def scatter(
        self,
        make: _Maker,
        count: SupportsIndex,
        near_y: float,
        far_y: float,
        *,
        speed_m_s: float = 0,
    ) -> None:
        for _ in range(count):
            thing = make(self.rng)
            thing.speed_m_s = speed_m_s
            x, y = (
                self.rng.triangular(-_HALF_LENGTH_M, 0, _HALF_LENGTH_M),
                near_y + self.rng.random() * (far_y - near_y),
            )
            yaw = self.rng.choice([0, np.pi]) if speed_m_s else self.rng.uniform(-np.pi, np.pi)
            self.add(thing.place(x, y, 0, yaw))

    def group(self, x: float, y: float) -> None:
        """Stand people side by side."""
        yaw = self.rng.uniform(-np.pi, np.pi)
        for step in np.cumsum(self.rng.uniform(0.66, 1.1, self.rng.integers(1, 4))):
            self.add(
                road_users.pedestrian(self.rng).place(
                    x - step * np.sin(yaw), y + step * np.cos(yaw), 0, yaw
                )
            )


def _vehicle(rng: Generator) -> Thing:
    return road_users.truck(rng) if rng.random() < 0.1 else road_users.car(rng)


def _boundary(rng: Generator) -> Thing:
    return (scenery.hedge, scenery.wall, scenery.bush)[rng.integers(3)](rng)


def street(rng: Generator, cones: int = 0) -> World:
    """Lay out a street. The sensor's lane, y = 0 from x = -30 to 30 m, stays free."""
    return World(street_plan(rng, cones).things)


def street_plan(rng: Generator, cones: int = 0) -> Plan:
    plan = _Street(rng, free=(60, 2.2))
    for x in (rng.uniform(33, 60), -rng.uniform(33, 60)):
        ahead = _vehicle(rng).place(x + np.sign(x) * 6, 0)
        ahead.speed_m_s = SPEED_M_S
        plan.add(ahead)
    for x in np.linspace(-22, 28, cones):
        y = rng.choice([-1, 1]) * rng.uniform(1.4, 1.8)
        plan.add(scenery.cone(rng).place(x + rng.uniform(-0.4, 0.4), y, 0, rng.uniform(0, 2)))
    for side in (-1, 1):
        y, heading = _LANE_M / 2, 0.0 if side < 0 else np.pi
        for _ in range(rng.integers(0, 2) + (side > 0)):
            plan.row(
                _vehicle,
                side * (y + 0.5),
                rng.uniform(8, 40),
                heading,
                speed_m_s=rng.uniform(5, 11),
            )
            y += _LANE_M
        plan.scatter(
            road_users.cyclist,
            rng.integers(1, 4),
            side * (y + 0.4),
            side * (y + 0.5),
            speed_m_s=4.5,
        )
        y += 1.0
        if rng.random() < 0.7:
            angle = rng.choice([0, np.pi / 2, rng.uniform(0.5, 1.2)], p=[0.65, 0.25, 0.1])
            plan.row(road_users.car, side * y, rng.choice([0.7, 3, 10]), heading + angle)
            y += 5.0 if angle else 2.1
        pavement = rng.uniform(2, 5)
        slab = block((0, side * (y + pavement / 2), 0), (200, pavement, 2 * _KERB_M))
        plan.things.append(Thing("ground", [slab]))
        plan.row(scenery.pole, side * (y + 0.1), 16, rng.uniform(0, np.pi))
        plan.row(scenery.tree, side * (y + 0.2), rng.choice([8, 30, 200]), 0)
        plan.scatter(
            road_users.pedestrian,
            rng.integers(3, 10),
            side * (y + 1),
            side * (y + pavement),
            speed_m_s=1.3,
        )
        plan.scatter(scenery.clutter, rng.integers(3, 10), side * y, side * (y + pavement + 2))
        plan.row(scenery.barrier, side * (y + 0.2), rng.choice([1.5, 25, 200, 200]), 0)
        y += pavement
        plan.row(_boundary, side * y, rng.choice([2, 10, 40]), 0 if side > 0 else np.pi)
        yard = rng.choice([1.5, 7, 25])
        plan.row(scenery.building, side * (y + yard), rng.choice([2, 10, 40]), 0)
        for make, most in (
            (_vehicle, 8),
            (scenery.bush, 16),
            (scenery.tree, 9),
            (scenery.clutter, 10),
            (scenery.bank, 4),
            (scenery.shed, 4),
            (scenery.stump, 8),
            (_boundary, 6),
            (road_users.pedestrian, 6),
            (road_users.cyclist, 4),
        ):
            plan.scatter(make, rng.integers(most), side * y, side * (y + yard + 8))
        for _ in range(3):
            plan.group(rng.uniform(-40, 40), side * (y - rng.uniform(0.4, 1.5)))
    return plan


def random_lidar(rng: Generator) -> Lidar:
    """Draw a sensor like those in use: 16 to 128 beams, on a small robot, a car or a lorry."""
    beams, lowest, highest = [
        (16, -15, 15),
        (32, -30.7, 10.7),
        (32, -16, 15),
        (64, -24.8, 2.5),
        (64, -16.6, 16.6),
        (128, -22.5, 22.5),
        (96, -15, 5),
    ][rng.choice(7, p=[0.15, 0.13, 0.1, 0.35, 0.1, 0.07, 0.1])]
    pitch = rng.normal(0, 0.5)
    return Lidar(
        beams=beams,
        columns=int(rng.choice([1024, 1500, 2000])),
        lowest_deg=lowest + pitch,
        highest_deg=highest + pitch,
        height_m=rng.uniform(1.5, 2.2) if rng.random() < 0.7 else rng.uniform(0.3, 3.2),
        noise_m=rng.uniform(0.008, 0.035),
    )


def drive(
    seed: int, frames: int, lidar: Lidar | None = None, cones: int = 0
) -> Iterator[tuple[World, Scan]]:
    """Drive along a street at `SPEED_M_S`, scanning at 10 Hz."""
    world = street(np.random.default_rng(seed), cones)
    for frame in range(frames):
        yield (
            world,
            world.scan(lidar or Lidar(), -16 + SPEED_M_S * frame / 10, 0, frame / 10, seed + frame),
        )
