"""Low things that a robot must not drive into."""

import numpy as np
from numpy.random import Generator

from .solids import Thing, ball, block, hull, rod

KINDS = ("crate", "lying person", "small cone", "pallet", "tyre", "post", "plank", "rock")


def obstacle(rng: Generator, kind: str = "") -> Thing:
    """Build one of `KINDS`, from 0.1 to 0.9 m tall."""
    kind = kind or str(rng.choice(KINDS, p=(0.3, 0.12, 0.14, 0.08, 0.08, 0.1, 0.08, 0.1)))
    if kind == "lying person":
        size = rng.uniform((1.5, 0.45, 0.22), (1.85, 0.55, 0.3))
        length, width, height = size
        solids = [
            ball((0.45 * length, 0, 0.11), (0.24, 0.2, 0.22)),
            ball((0.14 * length, 0, height / 2), (0.5 * length, width, height)),
            *(rod((0, y, 0.09), (-length / 2, 1.4 * y, 0.08), 0.085) for y in (-0.1, 0.1)),
        ]
    elif kind == "small cone":
        height = rng.uniform(0.3, 0.55)
        size = np.array([0.65, 0.65, 1]) * height
        rim = [(np.cos(a), np.sin(a), 0) for a in np.arange(8) * np.pi / 4] * size / 2
        solids = [hull(np.vstack([rim, rim / 5 + (0, 0, height)]))]
    elif kind in ("tyre", "post"):
        low, high = ((0.55, 0.18), (0.9, 0.3)) if kind == "tyre" else ((0.08, 0.4), (0.25, 0.9))
        size = rng.uniform(low, high)[[0, 0, 1]]
        solids = [rod((0, 0, 0), (0, 0, size[2]), size[0] / 2)]
    elif kind == "rock":
        size = rng.uniform((0.3, 0.3, 0.15), (0.9, 0.7, 0.5))
        solids = [ball((0, 0, size[2] / 3), size * (1, 1, 4 / 3))]
    else:
        least, most = {
            "crate": ((0.25, 0.25, 0.15), (0.8, 0.6, 0.6)),
            "pallet": ((1.0, 0.8, 0.12), (1.2, 1.0, 0.3)),
            "plank": ((1.0, 0.1, 0.1), (2.2, 0.3, 0.25)),
        }[kind]
        size = rng.uniform(least, most)
        solids = [block((0, 0, size[2] / 2), size)]
    return Thing(kind, solids, tuple(size))
