"""All else that a room holds, which a model must not take for the furniture that it names."""

import numpy as np
from numpy.random import Generator

from gbnet_ros.geometry.boxes import yaw_matrix
from gbnet_ros.utils.arrays import Floats

from . import road_users
from .furniture import legs, ripples, sheet
from .solids import Solid, Thing, ball, block, rod

CLUTTER = "clutter"


def trinket(rng: Generator) -> Thing:
    """A book, box, bottle, bag or heap of clothes."""
    if rng.random() < 0.2:
        return junk(rng, rng.uniform(0.2, 0.55, 3))
    size = np.exp(rng.normal((-1.6, -1.4, -2.0), (0.4, 0.4, 0.8))).clip(0.02, 0.55)
    shape = (block, block, ball)[rng.integers(3)]
    return Thing(CLUTTER, [shape((0, 0, size[2] * 0.45), size)], tuple(size))


def lamp(rng: Generator, height: float | None = None) -> Thing:
    height, shade = height or rng.uniform(0.35, 0.75), rng.uniform(0.1, 0.2)
    solids = [
        rod((0, 0, 0), (0, 0, height), rng.uniform(0.015, 0.05)),
        rod((0, 0, height - 1.3 * shade), (0, 0, height), shade),
    ]
    return Thing(CLUTTER, solids, (2 * shade, 2 * shade, height))


def junk(rng: Generator, size: Floats) -> Thing:
    """A jumble of blocks, lumps and sticks: equipment, toys, luggage, a rack of coats."""
    solids = []
    for kind in rng.choice(3, rng.integers(3, 16), p=rng.dirichlet((2, 1, 1))):
        part = size * rng.uniform(0.08, 0.8, 3)
        a, b = rng.uniform(-0.5, 0.5, (2, 3)) * (size - part) + (0, 0, size[2] / 2)
        solids.append(rod(a, b, 0.02) if kind == 2 else (block, ball)[kind](a, part))
    return Thing(CLUTTER, solids, tuple(size))


def floor_thing(rng: Generator) -> Thing:
    """A bin, carton, bag, plant, floor lamp, stool, pouffe, person or jumble."""
    kind = rng.integers(14)
    if kind > 8:
        return junk(rng, rng.uniform((0.3, 0.3, 0.3), (0.8, 1.4, 1.9)))
    size = np.exp(rng.normal((-1.0, -0.9, -0.9), 0.35))
    solids: list[Solid]
    if kind == 0:
        size[:2] = size[0]
        solids = [rod((0, 0, 0), (0, 0, size[2]), size[0] / 2)]
    elif kind < 4:
        solids = [(block if kind < 3 else ball)((0, 0, size[2] * 0.47), size)]
    elif kind == 4:
        size[:] = 0.6, 0.6, rng.uniform(0.7, 1.8)
        leaves = rng.uniform((-0.3, -0.3, 0.4), (0.3, 0.3, size[2]), (18, 3))
        solids = [rod((0, 0, 0), (0, 0, 0.3), 0.15)]
        solids += [ball(leaf, rng.uniform(0.04, 0.3, 3)) for leaf in leaves]
    elif kind == 5:
        return lamp(rng, rng.uniform(1.3, 1.8))
    elif kind == 6:
        size[:] = 0.36, 0.36, rng.uniform(0.4, 0.8)
        solids = [
            rod((0, 0, size[2] - 0.05), (0, 0, size[2]), 0.18),
            *legs(0.3, 0.3, size[2], 0.03),
        ]
    elif kind == 7:
        size = rng.uniform((0.4, 0.4, 0.33), (0.7, 1.0, 0.47))
        solids = [block((0, 0, size[2] / 2), size)]
    else:
        person = road_users.pedestrian(rng)
        return Thing(CLUTTER, person.solids, person.size)
    return Thing(CLUTTER, solids, tuple(size))


def cabinet(rng: Generator) -> Thing:
    """A wardrobe, fridge, filing cabinet, radiator, or a counter with cupboards above."""
    low, high = [
        ((0.5, 0.6, 1.7), (0.75, 2.2, 2.3)),
        ((0.55, 0.38, 1.0), (0.7, 0.55, 1.5)),
        ((0.1, 0.6, 0.55), (0.25, 1.8, 0.9)),
        ((0.58, 1.4, 0.86), (0.7, 3.6, 0.96)),
    ][kind := rng.integers(4)]
    depth, width, height = rng.uniform(low, high)
    solids = [block((0, 0, height / 2 + 0.03), (depth - 0.04, width, height - 0.06))]
    solids.append(block((0, 0, height - 0.02), (depth, width, 0.04)))
    if kind == 3 and rng.random() < 0.7:
        solids.append(block((0.17 - depth / 2, 0, 1.8), (0.34, width, 0.7)))
    return Thing(CLUTTER, solids, (depth, width, height), top_m=height * (kind != 2))


def stairs(rng: Generator) -> Thing:
    """A flight that climbs towards the wall or along it, open or closed, perhaps with a rail."""
    count, (width, run, rise) = (
        int(rng.integers(4, 13)),
        rng.uniform((0.7, 0.2, 0.16), (1.3, 0.29, 0.21)),
    )
    thick, solids, depth = rng.choice([0.04, rise]), [], count * run
    treads = [((depth - run) / 2 - n * run, (n + 1) * rise) for n in range(count)]
    solids += [block((x, 0, z - thick / 2), (run + 0.03, width, thick)) for x, z in treads]
    for y in (-width / 2, width / 2):
        (x0, z0), (x1, z1) = treads[0], treads[-1]
        solids.append(rod((x0, y, z0 - 0.1), (x1, y, z1 - 0.1), 0.05))
        if rng.random() < 0.5:
            solids.append(rod((x0, y, z0 + 0.9), (x1, y, z1 + 0.9), 0.03))
            solids += [block((x, y, z + 0.45), (0.035, 0.035, 0.9)) for x, z in treads]
    if rng.random() < 0.6:
        return Thing(CLUTTER, solids, (depth, width, count * rise))
    turned = [solid.moved(yaw_matrix(np.pi / 2), (0, 0, 0)) for solid in solids]
    return Thing(CLUTTER, turned, (width, depth, count * rise))


def sink(rng: Generator) -> Thing:
    depth, width, height = rng.uniform((0.42, 0.5, 0.8), (0.6, 1.3, 0.9))
    stand = (depth - 0.04, width - 0.04) if rng.random() < 0.5 else (0.18, 0.18)
    solids = [block((0, 0, height / 2 - 0.08), (*stand, height - 0.16))]
    solids.append(rod((0.06 - depth / 2, 0, height), (0.14 - depth / 2, 0, height + 0.15), 0.02))
    for s in (-1, 1):
        solids.append(block((s * (depth / 2 - 0.04), 0, height - 0.08), (0.08, width, 0.16)))
        solids.append(block((0, s * width * 0.38, height - 0.08), (depth, width * 0.24, 0.16)))
    return Thing(CLUTTER, solids, (depth, width, height))


def partition(rng: Generator, ceiling_m: float) -> Thing:
    """A pillar, a chimney breast, an open door or an office screen."""
    size = [
        (*rng.uniform(0.25, 0.8, 2), ceiling_m),
        (*rng.uniform((0.3, 0.8), (1.2, 2.0)), ceiling_m),
        (0.85, 0.05, 2.05),
        (rng.uniform(0.7, 1.8), 0.07, rng.uniform(1.1, 1.8)),
    ][rng.integers(4)]
    return Thing("wall", [block((0, 0, size[2] / 2), size)], size)


def hanging(rng: Generator) -> Thing:
    """A curtain, which counts as wall; or a picture, a frame or a shelf."""
    kind, width = rng.integers(4), rng.uniform(0.4, 2.2)
    if kind == 0:
        heights = np.linspace(rng.choice([0.03, 0.8]), 2.3, 3)
        y, z = np.meshgrid(np.linspace(-width / 2, width / 2, int(width * 16)), heights)
        folds = 0.06 + ripples(rng, (1, y.shape[1]), 0.03) + 0 * y
        return Thing("wall", [sheet(np.dstack([folds, y, z]))], (0.02, width, 2.3))
    depth, tall = (rng.uniform(0.15, 0.35), 0.04) if kind == 1 else (0.05, rng.uniform(0.4, 1.1))
    middle = (depth / 2, 0, rng.uniform(1.2, 1.8))
    solids = [block(middle, (depth, width, tall))]
    if kind == 1:
        stuff = junk(rng, np.array([depth, width, 0.4])).solids
        solids += [solid.moved(np.eye(3), middle) for solid in stuff]
    elif kind == 2:  # The frame of a door or a window.
        low = rng.choice([0, 0.9])
        solids = [
            block((0, y, 1.05 + low / 2), (0.12, 0.1, 2.1 - low)) for y in (-width / 2, width / 2)
        ]
        solids += [
            block((0, 0, level), (rng.uniform(0.1, 0.4), width, 0.06))
            for level in (low - 0.04, 2.1)
        ]
    return Thing(CLUTTER if kind == 1 else "wall", solids, (0.02, width, 2.3))
