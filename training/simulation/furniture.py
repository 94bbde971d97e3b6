"""Procedural furniture at real sizes. Each piece faces x, so its size is depth, width, height."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from gbnet_ros.utils.arrays import Floats

from .solids import Solid, Thing, ball, block, hull, mesh, rod

_SIDES = (-1, 1)


def legs(depth: float, width: float, height: float, girth: float = 0.05) -> list[Solid]:
    corners = [(x * depth, y * width) for x in (-0.45, 0.45) for y in (-0.45, 0.45)]
    return [block((x, y, height / 2), (girth, girth, height)) for x, y in corners]


def sheet(points: Floats) -> Solid:
    """Return the surface through a grid of points [rows, columns, 3]."""
    rows, columns = points.shape[:2]
    first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1, 1)
    halves = np.array([[0, 1, columns], [1, columns + 1, columns]])
    return mesh(points.reshape(-1, 3), (first + halves).reshape(-1, 3))


def ripples(rng: Generator, shape: tuple[int, int], size_m: float) -> Floats:
    waves = gaussian_filter(rng.normal(size=shape), rng.uniform(0.5, 1.6))
    return waves * size_m / waves.std()


def bedding(rng: Generator, depth: float, width: float, top: float) -> list[Solid]:
    """A rumpled cover that hangs over three sides, and pillows."""
    xs = np.r_[np.linspace(-depth / 2 + 0.12, depth / 2 - 0.04, 15), depth / 2, depth / 2]
    half = width / 2
    ys = np.r_[-half, -half, np.linspace(0.05 - half, half - 0.05, 12), half, half]
    x, y = np.meshgrid(xs, ys, indexing="ij")
    z = top + 0.05 + ripples(rng, x.shape, rng.uniform(0.004, 0.035))
    z[-2:], z[:, :2], z[:, -2:] = (top - 0.04,) * 3
    z[-1], z[:, 0], z[:, -1] = (top * rng.uniform(0.02, 0.65),) * 3
    y += ripples(rng, x.shape, 0.012)
    solids = [sheet(np.dstack([x + ripples(rng, x.shape, 0.012), y, z]))]
    for row in range(rng.integers(0, 4)):
        count, upright = int(rng.integers(1, 3)) + (width > 1.6), rng.random() < 0.5
        for across in (np.arange(count) + 0.5) / count - 0.5:
            size = np.array((0.24, 0.68, 0.5) if upright else (0.5, 0.7, 0.22))
            at = (0.28 + 0.17 * row - depth / 2, across * width * 0.9, top + 0.05 + size[2] * 0.35)
            solids.append(ball(at + rng.normal(0, 0.03, 3), size * rng.uniform(0.75, 1.15)))
    return solids


def bed(rng: Generator) -> Thing:
    depth, width, top, head = rng.uniform((1.95, 0.95, 0.42, 0.6), (2.3, 2.1, 0.72, 1.5))
    base = rng.choice([0.02, 0.2])
    solids = [block((0, 0, (top + base) / 2), (depth - 0.06, width - 0.06, top - base))]
    solids += [*legs(depth, width, 0.25), *bedding(rng, depth, width, top)]
    height = top + 0.22
    for x, tall, chance in ((-1, head, 0.75), (1, top + rng.uniform(-0.1, 0.3), 0.25)):
        if rng.random() < chance:
            solids.append(block((x * (depth / 2 - 0.03), 0, tall / 2), (0.07, width, tall)))
            height = max(height, tall)
    return Thing("bed", solids, (depth, width, height), top_m=top)


def chair(rng: Generator) -> Thing:
    """A dining chair, a school chair or a swivel chair."""
    depth, width, seat, height = rng.uniform((0.45, 0.42, 0.42, 0.75), (0.62, 0.6, 0.5, 1.08))
    thick, back = rng.uniform(0.025, 0.09), -depth / 2
    solids = [block((0.02, 0, seat - thick / 2), (depth - 0.08, width - 0.03, thick))]
    start, narrow = seat + rng.choice([0, rng.uniform(0.05, 0.25)]), rng.uniform(0.7, 1)
    for side in _SIDES:  # The back leans, and curves round the sitter.
        panel = [
            (back + lean + abs(y) * curve + t, y, z)
            for curve in (0.22,)
            for z, lean, half in ((start, 0.07, width / 2), (height, 0, narrow * width / 2))
            for y in (0, side * half * 0.95)
            for t in (0, thick)
        ]
        solids.append(hull(panel))
        y = side * width * 0.42
        solids.append(rod((back + 0.1, y, seat), (back + 0.07, y, start + 0.1), 0.016))
    if rng.random() < 0.4:
        solids.append(rod((0, 0, 0.08), (0, 0, seat), 0.03))
        for angle in np.arange(5) * 2 * np.pi / 5 + rng.random():
            solids.append(
                rod((0, 0, 0.12), (0.3 * np.cos(angle), 0.3 * np.sin(angle), 0.04), 0.022)
            )
    else:
        solids += legs(depth * 0.9, width * 0.95, seat, rng.uniform(0.02, 0.05))
    if rng.random() < 0.4:
        for y in (-width / 2, width / 2):
            solids.append(block((0, y, seat + 0.21), (depth * 0.65, 0.05, 0.035)))
            solids.append(block((depth * 0.2, y, seat + 0.1), (0.03, 0.03, 0.22)))
        width += 0.05
    if rng.random() < 0.15:  # A coat or a cushion.
        solids.append(
            ball((back + 0.08, 0, height - 0.25), rng.uniform((0.15, 0.4, 0.4), (0.3, 0.6, 0.6)))
        )
    return Thing("chair", solids, (depth, width, height), top_m=seat)


def sofa(rng: Generator, *, single: bool = False) -> Thing:
    """A sofa, or an armchair, which counts as a chair."""
    depth, width, seat, height = rng.uniform((0.78, 1.3, 0.38, 0.7), (1.05, 2.6, 0.5, 1.0))
    if single:
        depth, width = rng.uniform(0.65, 0.95, 2)
    arm, elbow, base = rng.uniform((0.08, 0.52, 0.02), (0.27, 0.72, 0.16))
    solids = [
        block((-0.02, 0, (seat + base) / 2), (depth - 0.04, width - 0.04, seat - base)),
        block((0.1 - depth / 2, 0, (height + base) / 2 - 0.04), (0.2, width, height - base - 0.08)),
        *legs(depth, width, 0.2),
    ]
    for y in ((width - arm) / 2, (arm - width) / 2) if rng.random() < 0.85 else ():
        solids.append(block((0, y, (elbow + base) / 2), (depth, arm, elbow - base)))
        solids.append(rod((-depth / 2, y, elbow), (depth / 2, y, elbow), arm / 2))
    count = max(1, round(width / 0.75))
    for y in ((np.arange(count) + 0.5) / count - 0.5) * (width - arm):
        tall = height - seat
        solids.append(
            ball((0.24 - depth / 2, y, seat + tall / 2), (0.34, 1.15 * width / count, tall))
        )
        solids.append(ball((0.1, y, seat - 0.02), (depth * 0.8, 1.1 * width / count, 0.16)))
    for _ in range(rng.poisson(0.6 * width)):
        solids.append(
            ball((0, rng.uniform(-0.4, 0.4) * width, seat + 0.18), rng.uniform(0.2, 0.5, 3))
        )
    return Thing("chair" if single else "sofa", solids, (depth, width, height), top_m=seat)


def table(rng: Generator) -> Thing:
    depth, width = rng.uniform((0.55, 0.7), (1.3, 2.8))
    height = rng.uniform(0.7, 0.79) if rng.random() < 0.8 else rng.uniform(0.38, 0.6)
    width, thick = max(depth, width if height > 0.65 else width / 2), rng.uniform(0.025, 0.1)
    if rng.random() < 0.25:
        width = depth
        angles = np.arange(16) * np.pi / 8
        rim = np.column_stack([np.cos(angles), np.sin(angles)]) * depth / 2
        solids = [hull([(x, y, z) for x, y in rim for z in (height - thick, height)])]
        solids += [rod((0, 0, 0), (0, 0, height), 0.05), rod((0, 0, 0), (0, 0, 0.04), depth / 3.5)]
    else:
        solids = [block((0, 0, height - thick / 2), (depth, width, thick))]
        inset = rng.uniform(0.75, 1.02)
        solids += legs(depth * inset, width * inset, height - thick, rng.uniform(0.03, 0.08))
        if rng.random() < 0.15:  # A cloth, an apron, or a solid base.
            drop = rng.uniform(0.12, height)
            solids.append(
                block((0, 0, height - drop / 2), (depth - 0.02, width - 0.02, drop - 0.01))
            )
    return Thing("table", solids, (depth, width, height), top_m=height)


def desk(rng: Generator) -> Thing:
    depth, width, height = rng.uniform((0.5, 0.9, 0.71), (0.85, 1.9, 0.79))
    solids = [block((0, 0, height - 0.02), (depth, width, 0.04)), *legs(depth, width, height)]
    for side in _SIDES:
        if wide := rng.choice([0, 0.03, 0.4]):
            at = (0, side * (width - wide) / 2, height / 2)
            solids.append(block(at, (depth - 0.03, wide, height - 0.06)))
    if rng.random() < 0.6:
        solids.append(block((0.04 - depth / 2, 0, height - 0.25), (0.02, width, 0.45)))
    return Thing("desk", solids, (depth, width, height), top_m=height)


def bookshelf(rng: Generator) -> Thing:
    depth, width, height, pitch = rng.uniform((0.27, 0.6, 0.9, 0.28), (0.5, 2.0, 2.25, 0.45))
    solids = [block((0.01 - depth / 2, 0, height / 2), (0.02, width, height))]
    for y in np.linspace(-0.5, 0.5, 2 + int(width > 1.2)) * (width - 0.03):
        solids.append(block((0, y, height / 2), (depth, 0.03, height)))
    shelves, fill = (
        np.linspace(0.06, height - 0.015, round(height / pitch) + 1),
        rng.uniform(0.4, 1.2),
    )
    solids += [block((0, 0, z), (depth, width, 0.03)) for z in shelves]
    for z in shelves[:-1]:
        for y in np.arange(0.11 - width / 2, width / 2 - 0.08, 0.17):
            if rng.random() < fill:
                size = (depth * rng.uniform(0.55, 0.95), 0.17, pitch * rng.uniform(0.4, 0.85))
                solids.append(block(((size[0] - depth) / 2, y, z + size[2] / 2), size))
    return Thing("bookshelf", solids, (depth, width, height), top_m=height)


def bathtub(rng: Generator) -> Thing:
    """A built-in tub."""
    depth, width, height = rng.uniform((0.7, 1.4, 0.36), (0.85, 1.75, 0.58))
    solids = [block((0, 0, 0.04), (depth, width, 0.08))]
    for s in _SIDES:
        solids.append(block((s * (depth / 2 - 0.05), 0, height / 2), (0.1, width, height)))
        solids.append(block((0, s * (width / 2 - 0.07), height / 2), (depth, 0.14, height)))
    return Thing("bathtub", solids, (depth, width, height))
