"""Procedural vehicles and people, at real sizes."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from .solids import Material, Solid, Thing, ball, block, hull, rod

_SIDES = (-1, 1)


def car(rng: Generator) -> Thing:
    """A hatchback, saloon, estate, SUV or van, with windows that most rays pass through."""
    # Length, width, height, then as shares of the length: bonnet, windscreen, rear window, boot.
    styles = [
        (3.7, 1.62, 1.48, 0.22, 0.19, 0.12, 0.01),
        (4.1, 1.68, 1.47, 0.24, 0.19, 0.14, 0.02),
        (4.4, 1.72, 1.44, 0.26, 0.17, 0.17, 0.13),
        (4.45, 1.70, 1.50, 0.25, 0.17, 0.10, 0.01),
        (4.4, 1.80, 1.70, 0.24, 0.15, 0.08, 0.01),
        (4.9, 1.88, 2.00, 0.15, 0.14, 0.03, 0.00),
        (5.6, 1.98, 2.45, 0.12, 0.13, 0.01, 0.00),
    ]
    style = np.array(styles[rng.choice(7, p=[0.22, 0.22, 0.17, 0.12, 0.12, 0.09, 0.06])])
    style *= 1 + rng.normal(0, [0.06, 0.03, 0.04, 0.1, 0.12, 0.15, 0.15]).clip(-0.3, 0.3)
    length, width, height = style[:3]
    bonnet, screen, rear, boot = style[3:] * length
    nose, tail, half = length / 2, -length / 2, width / 2
    belt = min(height * rng.uniform(0.6, 0.68), 1.3)
    sill, round_m = rng.uniform(0.16, 0.3), rng.uniform(0.2, 0.55)
    paint = Material(echoes=rng.choice([1.0, rng.uniform(0.75, 1), rng.uniform(0.25, 0.75)]))
    glass = Material(stops=rng.uniform(0.25, 0.8), echoes=rng.uniform(0.05, 0.7))

    def section(x: float, y: float, *heights: float) -> list[tuple[float, float, float]]:
        return [(x, side * y, z) for side in _SIDES for z in heights]

    lip = belt * rng.uniform(0.68, 0.85)
    body = [
        *section(nose, half * 0.45, sill + 0.08, lip * 0.8),
        *section(nose - 0.2, half * 0.75, sill, lip),
        *section(nose - round_m - 0.2, half, sill + 0.1, lip),
        *section(nose - bonnet, half * 0.93, sill, belt),
        *section(tail + round_m, half, sill + 0.1, lip),
        *section(tail + rng.uniform(0.08, 0.25), half * 0.8, sill + 0.05, belt + 0.04),
        *section(tail, half * rng.uniform(0.5, 0.8), sill + 0.15, lip * 0.85),
    ]
    lean = rng.uniform(0.68, 0.8) if height < 1.85 else 0.88
    base = section(nose - bonnet, half * 0.88, belt) + section(
        tail + boot + 0.12, half * 0.85, belt
    )
    front, back = nose - bonnet - screen, tail + boot + rear + 0.12
    eaves = section(front, half * lean, height - 0.08) + section(back, half * lean, height - 0.08)
    ridge = section(front - 0.3, half * 0.5, height) + section(back + 0.2, half * 0.5, height)
    solids = [hull(body, paint), hull(base + eaves, glass), hull(eaves + ridge, paint)]
    solids += [rod(a, b, 0.055, paint) for a, b in zip(base, eaves, strict=True)]
    if height > 1.85 and rng.random() < 0.6:
        panel = section(front - 0.8, half * 0.92, belt, height - 0.08)
        solids.append(hull(panel + base[2:] + eaves[2:], paint))
    for side in _SIDES:
        middle = (front + back) / 2 + 0.15
        solids += [
            rod(
                (middle, side * half * 0.9, belt),
                (middle, side * half * lean, height - 0.08),
                0.06,
                paint,
            ),
            ball(
                (middle, side * half * 0.42, belt),
                (0.3, 0.45, (height - belt) * 1.4),
                Material(echoes=0.7),
            ),
            block(
                (nose - bonnet - 0.25, side * (half + 0.04), belt + 0.05), (0.1, 0.18, 0.12), paint
            ),
        ]
    solids += _wheels([nose - 0.8, tail + 0.75], half, 0.31)
    return Thing("car", solids, (length, width, height))


def truck(rng: Generator) -> Thing:
    """A lorry with a cab and a load, or a bus or tram."""
    width, height = rng.uniform(2.2, 2.6), rng.uniform(2.8, 3.9)
    paint = Material(echoes=rng.uniform(0.8, 1))
    glass = Material(stops=rng.uniform(0.4, 0.9), echoes=rng.uniform(0.1, 0.7))
    if rng.random() < 0.35:
        length, height = rng.uniform(9, 16), rng.uniform(2.9, 3.5)
        solids = [
            block((0, 0, 0.85), (length, width, 1.1), paint),
            block((0, 0, 1.9), (length - 0.1, width - 0.05, 1.0), glass),
            block((0, 0, (height + 2.4) / 2), (length - 0.2, width - 0.1, height - 2.4), paint),
        ]
        posts = np.linspace(-length / 2 + 0.1, length / 2 - 0.1, int(length / 1.4))
        solids += [block((x, 0, 1.9), (0.14, width, 1.0), paint) for x in posts]
    else:
        length, cab, deck = rng.uniform(5.8, 14), rng.uniform(1.7, 2.3), rng.uniform(0.8, 1.2)
        load = height if rng.random() < 0.75 else deck + rng.uniform(0.5, 1.4)
        roof = min(height, rng.uniform(2.4, 3.6))
        height, x = max(load, roof), (length - cab) / 2
        solids = [
            block((x, 0, 1.0), (cab, width - 0.15, 1.3), paint),
            block((x - 0.05, 0, 1.95), (cab - 0.1, width - 0.2, 0.6), glass),
            block((x - 0.15, 0, (roof + 2.25) / 2), (cab - 0.3, width - 0.2, roof - 2.25), paint),
            block(
                (-cab / 2 - 0.15, 0, (load + deck) / 2),
                (length - cab - 0.3, width, load - deck),
                paint,
            ),
            block(
                (0, 0, 0.7),
                (length - 0.2, width * rng.uniform(0.4, 0.9), 0.45),
                Material(echoes=0.7),
            ),
        ]
    solids += _wheels([length / 2 - 1.3, -length * 0.28], width / 2, 0.48)
    return Thing("truck", solids, (length, width, height))


def pedestrian(rng: Generator) -> Thing:
    height = rng.normal(1.72, 0.1) if rng.random() < 0.92 else rng.uniform(1.1, 1.5)
    stride = rng.choice([0.04, rng.uniform(0.05, 0.4)], p=[0.3, 0.7]) * rng.choice(_SIDES)
    hip, neck = (
        np.array([0, 0, 0.52 * height]),
        np.array([rng.normal(0.03, 0.04), 0, 0.85 * height]),
    )
    feet = [(side * stride, side * 0.11, 0.0) for side in _SIDES]
    hands = [
        (
            -side * stride * 0.7 + rng.normal(0.05, 0.08),
            side * 0.27,
            rng.uniform(0.45, 0.6) * height,
        )
        for side in _SIDES
    ]
    solids = figure(rng, hip, neck, feet, hands)
    if rng.random() < 0.3:
        bag = (-0.2, 0, 0.68 * height) if rng.random() < 0.5 else (0, 0.32, 0.4 * height)
        solids.append(ball(bag, rng.uniform(0.2, 0.45, 3)))
    return Thing("pedestrian", solids, (0.55 + abs(stride) * 1.3, 0.64, height))


def cyclist(rng: Generator) -> Thing:
    saddle, crouch, pedal = rng.uniform(0.85, 1.02), rng.uniform(0.08, 0.45), rng.uniform(0, np.pi)
    hip, neck = (
        np.array([-0.25, 0, saddle]),
        np.array([crouch - 0.25, 0, saddle + 0.62 - 0.3 * crouch]),
    )
    feet = [(s * 0.17 * np.cos(pedal), s * 0.15, 0.32 + s * 0.17 * np.sin(pedal)) for s in _SIDES]
    hands = [(0.4, side * 0.26, 1.02) for side in _SIDES]
    solids = bicycle(rng).solids + figure(rng, hip, neck, feet, hands)
    return Thing("cyclist", solids, (rng.uniform(1.7, 1.85), 0.62, neck[2] + 0.26))


def bicycle(rng: Generator) -> Thing:
    """A bicycle or motor scooter with no rider."""
    spokes = Material(stops=rng.uniform(0.15, 0.5))
    solids = [rod((x, -0.025, 0.34), (x, 0.025, 0.34), 0.34, spokes) for x in (-0.54, 0.54)]
    joints = [(-0.54, 0, 0.34), (-0.25, 0, 0.9), (0, 0, 0.3), (0.4, 0, 1.0), (0.54, 0, 0.34)]
    solids += [rod(a, b, 0.03) for a, b in pairwise(joints)]
    solids.append(rod((0.4, -0.28, 1.02), (0.4, 0.28, 1.02), 0.025))
    if rng.random() < 0.25:
        solids += [ball((-0.2, 0, 0.55), (1.3, 0.45, 0.6)), ball((0.5, 0, 0.75), (0.35, 0.5, 0.8))]
    return Thing("unknown", solids, (1.8, 0.6, 1.1))


_Point = tuple[float, float, float]


def figure(
    rng: Generator, hip: np.ndarray, neck: np.ndarray, feet: list[_Point], hands: list[_Point]
) -> list[Solid]:
    cloth, girth = Material(echoes=rng.uniform(0.7, 1)), rng.uniform(0.85, 1.25)
    solids = [ball(neck + (0.02, 0, 0.13), (0.21, 0.18, 0.26), cloth)]
    for side, foot, hand in zip(_SIDES, feet, hands, strict=True):
        out = np.array([0, side * 0.085 * girth, 0])
        slack = max(hip[2] * 1.02 - float(np.linalg.norm(hip - foot)), 0.02)
        knee = (hip + out + foot) / 2 + (0.45 * slack**0.5, 0, 0)
        solids += [
            rod(hip + out, neck + out - (0, 0, 0.03), 0.125 * girth, cloth),
            rod(hip + out, knee, 0.085 * girth, cloth),
            rod(knee, foot, 0.065, cloth),
            rod(neck + 2.4 * out - (0, 0, 0.07), hand, 0.05, cloth),
        ]
    return solids


def _wheels(axles: list[float], half_width: float, radius: float) -> list[Solid]:
    return [
        rod(
            (x, side * (half_width - 0.24), radius),
            (x, side * half_width, radius),
            radius,
            Material(echoes=0.7),
        )
        for x in axles
        for side in _SIDES
    ]
