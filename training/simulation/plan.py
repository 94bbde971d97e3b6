"""A floor plan on which no two things stand in one place."""

import numpy as np
from numpy.random import Generator

from gbnet_ros.geometry.overlap import iou_bev
from gbnet_ros.utils.arrays import Floats

from .solids import Material, Thing, block


class Plan:
    """Collects things on level ground, and keeps a length and width `free` around the origin."""

    def __init__(self, rng: Generator, free: tuple[float, float]) -> None:
        self.rng = rng
        self.things = [Thing("ground", [block((0, 0, -1), (400, 400, 2), Material(echoes=0.8))])]
        self._taken = np.array([[0, 0, 0, *free, 1, 0]], float)

    def add(self, thing: Thing) -> bool:
        """Add a thing if its place is free, and say whether it was."""
        free = self.is_free(thing.box)
        if free:
            self.things.append(thing)
            self._taken = np.vstack([self._taken, thing.box])
        return free

    def is_free(self, box: Floats) -> bool:
        return not iou_bev(box[None], self._taken).any()
