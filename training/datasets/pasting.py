"""Copy-paste augmentation: road users and look-alikes set into real scans, with their shadows.

Labelled scans hold few people, and fewer beside a wall, a car or each other.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from gbnet_ros.config import Config
from gbnet_ros.geometry.boxes import contains, turn, yaw_matrix
from gbnet_ros.preprocess.preprocessor import preprocess
from gbnet_ros.utils.arrays import Floats, Ints

from ..simulation import road_users, scenery
from ..simulation.lidar import Lidar, World
from ..simulation.solids import Thing
from .labelled_scans import LabelledScan, from_simulation, one_of

COLUMN_STEP_DEG, BEAM_STEP_DEG = 0.175, 0.42  # of the HDL-64E that made the real scans
_CELL_DEG = (0.25, 0.5)  # of bearing and of elevation, in the depth buffer
_HDL64 = Lidar(beams=66, columns=2050, height_m=0.0, noise_m=0.02)
_MAKERS = (
    (road_users.pedestrian, 0.4),
    (road_users.cyclist, 0.12),
    (road_users.car, 0.14),
    (road_users.bicycle, 0.06),
    (scenery.stump, 0.14),
    (scenery.tree, 0.06),
    (scenery.clutter, 0.08),
)
_TOP_SLOPE = np.tan(np.radians(_HDL64.highest_deg))
_PERSON_M = (0.8, 0.65)  # the least footprint of a pasted person's box, near KITTI's mean
_OBSTACLE_HEIGHTS_M = (0.35, 1.7)  # What stands between these takes up a place: no kerb or crown.
_GROUND_BAND_M = 0.05
_PASTE_RANGE_M = (3.5, 50)  # beyond the recording car, and near enough to get returns
# Ground returns crowd near the sensor, which this power of the range evens out.
_RANGE_POWER = 1.6
# A place is at least the first from an obstacle. Within the second it is a hard case, and favoured.
_MIN_GAP_M, _CLOSE_GAP_M = 0.3, 0.8
_KEEP_OUT_SHARE = 0.28  # of a footprint's diagonal: the radius that other pasted objects avoid
# How far behind a pasted, or a real, return others in its cell stay. A cell spans some depth.
_BEHIND_PASTED_M, _BEHIND_REAL_M = 0.6, 0.3


class PasteTarget:
    """A real scan, and the free places on its ground."""

    def __init__(self, scan: LabelledScan) -> None:
        self._scan, config = scan, Config()
        frame = preprocess(scan.xyz, config)
        heights, points = frame.ground.heights, scan.xyz[frame.rows]
        low, high = _OBSTACLE_HEIGHTS_M
        self._standing = points[(heights > low) & (heights < high)][::3]
        ground = points[np.abs(heights) < _GROUND_BAND_M][::5]
        ranges = np.hypot(ground[:, 0], ground[:, 1])
        gaps = KDTree(self._standing[:, :2]).query(ground[:, :2], distance_upper_bound=3)[0]
        free = (ranges > _PASTE_RANGE_M[0]) & (ranges < _PASTE_RANGE_M[1]) & (gaps > _MIN_GAP_M)
        weights = ranges**_RANGE_POWER * free * (1 + 2 * (gaps < _CLOSE_GAP_M))
        self._ground, self._ranges, self._weights = ground, ranges, weights + 1e-9

    def populate(
        self, real: Sequence[tuple[str, Floats]], simulated: int, rng: Generator
    ) -> LabelledScan:
        """Add `real` objects, none much nearer than it was scanned, and simulated ones."""
        self._taken = np.zeros((0, 3))
        parts = [part for name, xyz in real if (part := self._place_real(name, xyz, rng))]
        things = [thing for _ in range(simulated) for thing in self._place_simulated(rng)]
        if things:
            world = World(things)
            parts.append(
                from_simulation(world, world.scan(_HDL64, 0, 0, 0, int(rng.integers(2**31))))
            )
        return _overlay([self._scan, *parts])

    def _spot(self, rng: Generator, weights: Floats) -> Floats:
        return self._ground[np.searchsorted(np.cumsum(weights), rng.random() * weights.sum())]

    def _claim(self, box: Floats) -> bool:
        radius = np.hypot(*box[3:5]) * _KEEP_OUT_SHARE
        near = self._standing[np.abs(self._standing[:, :2] - box[:2]).max(1) < 4 * radius]
        crowded = np.linalg.norm(self._taken[:, :2] - box[:2], axis=1) < self._taken[:, 2] + radius
        if crowded.any() or contains(box[None], near, -0.08).any():
            return False
        self._taken = np.vstack([self._taken, (*box[:2], radius)])
        return True

    def _place_simulated(self, rng: Generator) -> list[Thing]:
        make = _MAKERS[rng.choice(len(_MAKERS), p=[share for _, share in _MAKERS])][0]
        x, y, z = self._spot(rng, self._weights)
        yaw, things = rng.uniform(-np.pi, np.pi), []
        for _ in range(
            rng.choice([1, 2, 3], p=[0.6, 0.3, 0.1]) if make is road_users.pedestrian else 1
        ):
            if self._claim((thing := make(rng).place(x, y, z, yaw)).box):
                things.append(thing)
            x, y = (x, y) + turn(rng.uniform((-0.3, 0.58), (0.3, 0.95)), yaw)
        return things

    def _place_real(self, name: str, xyz: Floats, rng: Generator) -> LabelledScan | None:
        middle = (xyz.min(0) + xyz.max(0)) / 2
        reach = max(float(np.hypot(*middle[:2])), 4.0)
        own = (xyz - (*middle[:2], xyz[:, 2].min())) @ yaw_matrix(np.arctan2(middle[1], middle[0]))
        own = own * (1, rng.choice([-1, 1]), 1) * rng.uniform(0.92, 1.06)
        spot = self._spot(rng, self._weights * ((self._ranges > 0.85 * reach) + 1e-3))
        bearing, distance = np.arctan2(spot[1], spot[0]), np.hypot(spot[0], spot[1])
        size, foot = np.ptp(own, axis=0), rng.uniform(0, 0.15)
        box = np.array([*spot + (0, 0, (size[2] + foot) / 2), *size[:2], size[2] + foot, bearing])
        if not self._claim(box):
            return None
        placed = (own @ yaw_matrix(bearing).T + spot + (0, 0, foot)).astype(np.float32)
        placed = placed[placed[:, 2] < _TOP_SLOPE * np.hypot(placed[:, 0], placed[:, 1])]
        if distance > 1.15 * reach:  # Farther off, the beams that meet it are fewer.
            cells = _cells(placed, (COLUMN_STEP_DEG, BEAM_STEP_DEG))
            order = rng.permutation(len(placed))
            placed = placed[order[np.unique(cells[order], return_index=True)[1]]]
        box[3:5] = np.maximum(box[3:5], _PERSON_M) if name == "pedestrian" else np.nan
        box[0] = box[0] if name == "pedestrian" else np.nan
        return LabelledScan(placed, np.zeros(len(placed), int), one_of([name])[None], box[None])


def _cells(xyz: Floats, steps_deg: tuple[float, float]) -> Ints:
    bearing = np.degrees(np.arctan2(xyz[:, 1], xyz[:, 0])) + 180
    elevation = np.degrees(np.arctan2(xyz[:, 2], np.hypot(xyz[:, 0], xyz[:, 1]))).clip(-40, 19) + 40
    return (bearing / steps_deg[0]).astype(int) * 150 + (elevation / steps_deg[1]).astype(int)


def _overlay(layers: list[LabelledScan]) -> LabelledScan:
    """Keep, in each direction, the returns of the layer that is nearest."""
    firsts = np.cumsum([0, *(len(layer.allowed) for layer in layers)])
    whole = LabelledScan(
        np.concatenate([layer.xyz for layer in layers]),
        np.concatenate(
            [layer.owners + first for layer, first in zip(layers, firsts, strict=False)]
        ),
        np.concatenate([layer.allowed for layer in layers]),
        np.concatenate([layer.boxes for layer in layers]),
    )
    cells, ranges = _cells(whole.xyz, _CELL_DEG), np.linalg.norm(whole.xyz, axis=1)
    pasted = np.arange(len(cells)) >= len(layers[0].xyz)
    front = np.full((2, cells.max() + 1), np.inf, np.float32)
    for side, rows in enumerate((~pasted, pasted)):
        np.minimum.at(front[side], cells[rows], ranges[rows])
    hidden = pasted & (ranges > front[0, cells] + _BEHIND_REAL_M)
    kept = (ranges < front[1, cells] + _BEHIND_PASTED_M) & ~hidden
    return replace(whole, xyz=whole.xyz[kept], owners=whole.owners[kept])
