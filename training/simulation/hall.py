"""Halls full of furniture, so that a LiDAR model learns what is not a road user indoors."""

import numpy as np
from numpy.random import Generator

from . import road_users, scenery
from .lidar import World
from .plan import Plan
from .solids import Material, Solid, Thing, ball, block, rod


def _legs(length: float, width: float, height: float) -> list[Solid]:
    corners = [(x * length, y * width) for x in (-0.45, 0.45) for y in (-0.45, 0.45)]
    return [block((x, y, height / 2), (0.05, 0.05, height)) for x, y in corners]


def _odds_and_ends(
    rng: Generator, length: float, width: float, z: float, count: int
) -> list[Solid]:
    solids = []
    for _ in range(count):
        size = np.exp(rng.normal(-1.3, 0.6, 3)).clip(max=0.9)
        centre = (*(rng.uniform(-0.45, 0.45, 2) * (length, width)), z + size[2] / 2)
        solids.append((block if rng.random() < 0.7 else ball)(centre, size))
    return solids


def furniture(rng: Generator) -> Thing:
    """A desk with things on it, a chair, sofa, shelf, cabinet, partition, stand or heap."""
    kind = rng.integers(9)
    length, width, height = rng.uniform((0.8, 0.5, 0.7), (3.5, 1.3, 1.0))
    if kind < 2:
        solids = [block((0, 0, height), (length, width, 0.04)), *_legs(length, width, height)]
        solids += _odds_and_ends(rng, length, width, height, int(rng.integers(9)))
    elif kind < 4:
        length, width = (0.5, 0.5) if kind == 2 else (length, 0.9)
        back = rng.uniform(0.8, 1.3)
        solids = [
            block((0, 0, 0.42), (length, width, 0.1 if kind == 2 else 0.4)),
            *_legs(length, width, 0.4),
        ]
        solids.append(block((0, width / 2, (back + 0.45) / 2), (length, 0.1, back - 0.45)))
    elif kind == 4:
        width, height = rng.uniform((0.3, 1.2), (0.8, 2.4))
        solids = _legs(length, width, height)
        for z in np.arange(0.1, height, 0.45):
            solids += [
                block((0, 0, z), (length, width, 0.03)),
                *_odds_and_ends(rng, length, width, z, 2),
            ]
    elif kind < 7:
        width, height = (width if kind == 5 else 0.06), rng.uniform(0.7, 2.1)
        solids = [block((0, 0, height / 2), (length, width, height))]
    elif kind == 7:
        length, width, height = 0.6, 0.6, rng.uniform(0.8, 1.8)
        solids = [
            rod((0, 0, 0), (0, 0, height), 0.03),
            *_odds_and_ends(rng, 0.3, 0.3, height - 0.3, 2),
        ]
    else:
        solids = [
            s
            for z in (0, 0.3, 0.7)
            for s in _odds_and_ends(rng, length, width, z, int(rng.integers(1, 5)))
        ]
    return Thing("unknown", solids, (length, width, height))


def hall(rng: Generator) -> World:
    """Lay out a hall around the origin. The largest may be a car park."""
    return World(hall_plan(rng).things)


def hall_plan(rng: Generator) -> Plan:
    plan = Plan(rng, free=(0.7, 0.7))
    x0, x1, y0, y1 = np.exp(rng.uniform(0.0, 2.9, 4)) * (-1, 1, -1, 1)
    height, paint = rng.uniform(2.4, 4.5), Material(echoes=rng.uniform(0.7, 1))
    shell = [block((0, 0, height + 0.1), (60, 60, 0.2), paint)]
    shell += [block((x, 0, height / 2), (0.1, 60, height), paint) for x in (x0, x1)]
    shell += [block((0, y, height / 2), (60, 0.1, height), paint) for y in (y0, y1)]
    plan.things.append(Thing("building", shell))
    area = (x1 - x0) * (y1 - y0)

    def pillar(rng: Generator) -> Thing:
        size = (rng.choice([0.3, 0.6, rng.uniform(1, 5)]), rng.uniform(0.15, 0.6), height)
        return Thing("building", [block((0, 0, height / 2), size)], size)

    makers = [
        (furniture, min(area / 2, 70)),
        (pillar, area / 60),
        (road_users.pedestrian, 2 + area / 60),
    ]
    makers.insert(0, (road_users.car, 10 * (area > 350)))
    yaw = rng.choice([0, np.pi / 2])
    for make, most in [*makers, (scenery.clutter, 2 + area / 100)]:
        for _ in range(rng.integers(int(most) // 3, int(most) + 1)):
            x, y = rng.triangular((x0, y0), 0, (x1, y1))
            thing = make(rng).place(x, y, 0, rng.choice([yaw, yaw + np.pi / 2, rng.uniform(0, 7)]))
            reach = np.hypot(thing.size[0], thing.size[1]) / 2 * (thing.name == "car")
            if x0 < x - reach and x + reach < x1 and y0 < y - reach and y + reach < y1:
                plan.add(thing)
    return plan
