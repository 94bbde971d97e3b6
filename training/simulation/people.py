"""People in the postures and on the machines that a plain walker lacks, and their look-alikes."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from . import road_users, scenery
from .road_users import figure
from .solids import Material, Solid, Thing, ball, block, rod

_SIDES = (-1, 1)


def person(rng: Generator) -> Thing:
    """Anyone who is a `pedestrian`."""
    return _one_of(rng, {_dressed: 0.72, child: 0.08, seated: 0.08, pushing: 0.12})


def rider(rng: Generator) -> Thing:
    """Anyone who is a `cyclist`."""
    return _one_of(rng, {road_users.cyclist: 0.5, motorcyclist: 0.35, scooter_rider: 0.15})


def look_alike(rng: Generator) -> Thing:
    """Something as large as a person or a rider."""
    return _one_of(
        rng,
        {
            scenery.stump: 0.22,
            scenery.tree: 0.1,
            scenery.pole: 0.08,
            scenery.clutter: 0.1,
            road_users.bicycle: 0.08,
            motorcycle: 0.07,
            shrub: 0.15,
            post: 0.2,
        },
    )


def _one_of(rng: Generator, shares: dict[Callable[[Generator], Thing], float]) -> Thing:
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))](rng)


def _moved(solids: list[Solid], scale: tuple[float, ...], shift: tuple[float, ...]) -> list[Solid]:
    return [solid.moved(np.diag(scale), shift) for solid in solids]


def _dressed(rng: Generator) -> Thing:
    """A walker, perhaps in a long coat, in a hood, or under an umbrella."""
    thing = road_users.pedestrian(rng)
    height, cloth = thing.size[2], Material(depth_m=0.01)
    if rng.random() < 0.4:
        size = rng.uniform((0.3, 0.42, 0.45 * height), (0.45, 0.6, 0.7 * height))
        thing.solids.append(ball((0, 0, 0.85 * height - size[2] / 2), size, cloth))
    if rng.random() < 0.3:
        thing.solids.append(ball((0, 0, 0.91 * height), (0.27, 0.25, 0.3), cloth))
    if rng.random() < 0.05:
        thing.solids.append(ball((0.1, 0, height + 0.15), (0.95, 0.95, 0.25)))
    thing.size = (thing.size[0] + 0.1, *thing.size[1:])  # People label a little loosely.
    return thing


def child(rng: Generator) -> Thing:
    adult = road_users.pedestrian(rng)
    scale = np.array([0.78, 0.78, rng.uniform(1.0, 1.45) / adult.size[2]])
    return Thing("pedestrian", _moved(adult.solids, (*scale,), (0, 0, 0)), (*scale * adult.size,))


def seated(rng: Generator) -> Thing:
    """Someone on a stool, a chair or a wheelchair."""
    seat, lean = rng.uniform(0.45, 0.62), rng.uniform(-0.12, 0.2)
    hip, neck = np.array([-0.22, 0, seat + 0.08]), np.array([lean - 0.22, 0, seat + 0.62])
    feet = [(rng.uniform(0.15, 0.4), side * 0.14, 0.0) for side in _SIDES]
    solids = figure(rng, hip, neck, feet, [(0.1, side * 0.2, seat + 0.2) for side in _SIDES])
    solids += [rod(hip + (0, s * 0.1, 0), (0.22, s * 0.13, seat + 0.05), 0.08) for s in _SIDES]
    solids.append(block((-0.2, 0, seat / 2), (0.45, 0.5, seat), Material(stops=rng.random())))
    return Thing("pedestrian", solids, (0.9, 0.6, neck[2] + 0.26))


def pushing(rng: Generator) -> Thing:
    """Someone who pushes a bicycle or a pram, or pulls a suitcase. The box is the person's."""
    thing, kind = road_users.pedestrian(rng), rng.integers(3)
    if kind == 0:
        beside = (0.3, rng.choice(_SIDES) * 0.42, 0)
        thing.solids += _moved(road_users.bicycle(rng).solids, (1, 1, 1), beside)
    elif kind == 1:
        thing.solids.append(ball((0.85, 0, 0.6), rng.uniform((0.6, 0.45, 0.5), (0.95, 0.6, 0.9))))
    else:
        thing.solids.append(block((-0.5, 0.25, 0.35), rng.uniform(0.25, (0.35, 0.5, 0.7))))
    return thing


def motorcycle(rng: Generator) -> Thing:
    """A motorcycle or a motor scooter with no rider."""
    length, width = rng.uniform((1.7, 0.35), (2.2, 0.6))
    paint, axle = Material(echoes=rng.uniform(0.5, 1)), length / 2 - 0.3
    solids = [rod((x, -0.07, 0.29), (x, 0.07, 0.29), 0.29, paint) for x in (-axle, axle)]
    solids += [
        ball((-0.2, 0, 0.58), (0.7 * length, width, 0.55), paint),
        ball((axle - 0.12, 0, 0.8), (0.4, width, rng.uniform(0.5, 0.9)), paint),
        rod((axle - 0.25, -0.35, 1.05), (axle - 0.25, 0.35, 1.05), 0.03),
    ]
    if rng.random() < 0.3:
        solids.append(block((-axle, 0, 1.0), (0.4, 0.42, 0.32), paint))
    return Thing("unknown", solids, (length, 0.75, 1.2))


def motorcyclist(rng: Generator) -> Thing:
    machine, seat, crouch = motorcycle(rng), rng.uniform(0.78, 0.92), rng.uniform(0.03, 0.35)
    hip, neck = np.array([-0.2, 0, seat]), np.array([crouch - 0.2, 0, seat + 0.6 - 0.3 * crouch])
    feet = [(0.12, side * 0.26, 0.3) for side in _SIDES]
    body = figure(rng, hip, neck, feet, [(0.42, side * 0.3, 1.05) for side in _SIDES])
    body.append(ball(neck + (0.02, 0, 0.14), (0.3, 0.27, 0.29)))
    if rng.random() < 0.2:
        body += _moved(body, (1, 1, 1), (-0.38, 0, 0.04))
    return Thing("cyclist", machine.solids + body, (machine.size[0], 0.78, neck[2] + 0.3))


def scooter_rider(rng: Generator) -> Thing:
    """Someone who stands on a kick scooter."""
    height = rng.normal(1.72, 0.09)
    hip, neck = (np.array([x, 0, 0.14 + up * height]) for x, up in ((-0.15, 0.52), (-0.08, 0.85)))
    feet = [(-0.15 + side * 0.14, side * 0.04, 0.14) for side in _SIDES]
    solids = figure(rng, hip, neck, feet, [(0.35, side * 0.22, 1.15) for side in _SIDES])
    solids += [
        block((0, 0, 0.12), (1.15, 0.16, 0.16)),
        rod((0.5, 0, 0.1), (0.35, 0, 1.15), 0.035),
        rod((0.35, -0.25, 1.15), (0.35, 0.25, 1.15), 0.025),
    ]
    return Thing("cyclist", solids, (1.2, 0.6, height + 0.14))


def shrub(rng: Generator) -> Thing:
    """A ragged plant, or a sapling between stakes."""
    width, height = rng.uniform((0.4, 0.9), (1.5, 2.6))
    solids = [rod((0, 0, 0), (*rng.normal(0, 0.1, 2), 0.8 * height), rng.uniform(0.02, 0.08))]
    for _ in range(rng.integers(2, 9)):
        leaves = Material(echoes=0.9, depth_m=rng.uniform(0.05, 0.6))
        centre = (*rng.normal(0, 0.2 * width, 2), rng.uniform(0.15, 0.9) * height)
        solids.append(ball(centre, rng.uniform(0.3, 0.9, 3) * (width, width, height / 2), leaves))
    if rng.random() < 0.2:
        solids += [rod((0, s * 0.25, 0), (0, s * 0.25, 0.7 * height), 0.04) for s in _SIDES]
    return Thing("vegetation", solids, (0.7 * width, 0.7 * width, height))


def post(rng: Generator) -> Thing:
    """A post that carries a meter, a bin, a letter box or a board; a hydrant; a ticket machine."""
    height = rng.uniform(0.9, 2.0) if rng.random() < 0.7 else rng.uniform(2.0, 4.5)
    legs = [0.0] if rng.random() < 0.75 else [-0.25, 0.25]
    solids = [rod((0, y, 0), (0, y, height), rng.uniform(0.025, 0.14)) for y in legs]
    for _ in range(rng.integers(1, 3)):
        size = rng.uniform((0.04, 0.15, 0.2), (0.5, 0.75, 1.3))
        centre = (rng.normal(0, 0.08), 0, min(height, 2.0) * rng.uniform(0.4, 0.9))
        solids.append((block if rng.random() < 0.75 else ball)(centre, size))
    return Thing("unknown" if height < 2 else "pole", solids, (0.45, 0.55, height))
