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
from gbnet_ros.geometry.overlap import iou_bev
from gbnet_ros.preprocess.preprocessor import preprocess
from gbnet_ros.utils.arrays import Floats, Ints

from ..simulation import people, road_users
from ..simulation.lidar import Lidar, World
from ..simulation.solids import Thing
from .kitti_objects import CutObject
from .labelled_scans import LabelledScan, from_simulation, one_of

COLUMN_STEP_DEG, BEAM_STEP_DEG = 0.175, 0.42  # of the HDL-64E that made the real scans
_CELL_DEG = (0.25, 0.5)  # of bearing and of elevation, in the depth buffer
_HDL64 = Lidar(beams=66, columns=2050, height_m=0.0, noise_m=0.02)
_MAKERS = (
    (people.person, 0.32),
    (people.rider, 0.16),
    (road_users.car, 0.08),
    (road_users.truck, 0.04),
    (people.look_alike, 0.4),
)
_PERSON_M = (0.8, 0.65)  # the least footprint of a pasted person's box, near KITTI's mean
_OBSTACLE_HEIGHTS_M = (0.35, 1.7)  # What stands between these takes up a place: no kerb or crown.
_GROUND_BAND_M = 0.05
_PASTE_RANGE_M = (3.5, 50)  # beyond the recording car, and near enough to get returns
# Ground returns crowd near the sensor, which this power of the range evens out.
_RANGE_POWER = 1.6
# A place is at least the first from an obstacle. Within the second it is a hard case, and favoured.
_MIN_GAP_M, _CLOSE_GAP_M = 0.3, 0.8
#: An object with another's returns this near its own is close to something.
CLOSE_M = 0.5
_TOUCHING_M = 0.06  # Nearer than this, one would stand in the other.
_TRIES = 10  # places for one object
# Nearer than this, the HDL-64E fills every voxel, so an object may be brought nearer still.
_DENSE_RANGE_M = 12.0
_GROUPED_SHARE = 0.5  # of the pedestrians who are close to something: it is another pedestrian
_GROUP_STEP_M = (0.5, 1.0)  # between the centres of people who walk together
_TOP_QUANTILE = 0.999  # of the returns' slopes: that of the highest beam
_BOX_SLACK_M = 0.2  # Boxes are loose, so those of people side by side overlap by this.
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
        self._tree = KDTree(self._standing[:, :2], balanced_tree=False)
        gaps = self._tree.query(ground[:, :2], distance_upper_bound=3)[0]
        free = (ranges > _PASTE_RANGE_M[0]) & (ranges < _PASTE_RANGE_M[1]) & (gaps > _MIN_GAP_M)
        weights = ranges**_RANGE_POWER * free * (1 + 2 * (gaps < _CLOSE_GAP_M))
        order = np.argsort(ranges)
        self._ground, self._ranges, self._gaps = ground[order], ranges[order], gaps[order]
        self._weights = weights[order] + 1e-9
        slopes = points[::7, 2] / np.hypot(points[::7, 0], points[::7, 1]).clip(_PASTE_RANGE_M[0])
        self._top_slope = np.quantile(slopes, _TOP_QUANTILE)

    def populate(
        self,
        real: Sequence[tuple[str, Floats]],
        simulated: int,
        rng: Generator,
        cut: Sequence[CutObject] = (),
        *,
        farther: tuple[float, float] = (0.88, 1.5),
    ) -> LabelledScan:
        """Add `real` objects, none much nearer than it was scanned, simulated and `cut` ones.

        Every other cut object is set close to something. Each is `farther` off than it was scanned
        by a factor in that span.
        """
        self._taken = np.zeros((0, 7))
        parts: list[LabelledScan] = []
        friend = None
        for number, thing in enumerate(cut):
            walks, close = thing.name == "pedestrian", number % 2 == 0
            beside = friend if walks and close and rng.random() < _GROUPED_SHARE else None
            if part := self._place_cut(thing, farther, beside, rng, close=close):
                parts.append(part)
                friend = part.boxes[0] if walks else friend
        parts += [part for name, xyz in real if (part := self._place_real(name, xyz, rng))]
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
        solid = np.array([*box[:3], *(box[3:5] - _BOX_SLACK_M).clip(_BOX_SLACK_M), *box[5:]])
        if iou_bev(solid[None], self._taken).any():
            return False
        near = self._standing[self._tree.query_ball_point(box[:2], np.hypot(*box[3:5]) / 2)]
        if contains(box[None], near, -0.08).any():
            return False
        self._taken = np.vstack([self._taken, solid])
        return True

    def _place_simulated(self, rng: Generator) -> list[Thing]:
        make = _MAKERS[rng.choice(len(_MAKERS), p=[share for _, share in _MAKERS])][0]
        x, y, z = self._spot(rng, self._weights)
        yaw, things = rng.uniform(-np.pi, np.pi), []
        for _ in range(rng.choice([1, 2, 3], p=[0.6, 0.3, 0.1]) if make is people.person else 1):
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
        placed = self._as_scanned(placed, distance / reach, rng)
        box[3:5] = np.maximum(box[3:5], _PERSON_M) if name == "pedestrian" else np.nan
        box[0] = box[0] if name == "pedestrian" else np.nan
        return LabelledScan(placed, np.zeros(len(placed), int), one_of([name])[None], box[None])

    def _place_cut(
        self,
        thing: CutObject,
        farther: tuple[float, float],
        beside: Floats | None,
        rng: Generator,
        *,
        close: bool,
    ) -> LabelledScan | None:
        """Turn it about the sensor, so that it shows the side that was scanned."""
        reach = float(np.hypot(*thing.box[:2]))
        span = np.multiply(farther, reach)
        span[0] *= reach > _DENSE_RANGE_M or farther[0] >= 1
        rows = slice(*np.searchsorted(self._ranges, span))
        clearance = self._gaps[rows] - thing.box[4] / 2
        fits = (clearance > 0) & (
            clearance < CLOSE_M + thing.box[3] / 4 if close else clearance > CLOSE_M
        )
        spots = self._ground[rows][fits & (self._ranges[rows] > _PASTE_RANGE_M[0])]
        if beside is not None and span[0] < np.hypot(*beside[:2]) < 1.5 * span[1]:
            steps = np.column_stack([rng.uniform(*_GROUP_STEP_M, _TRIES), np.zeros(_TRIES)])
            xy = beside[:2] + turn(steps, rng.uniform(0, 2 * np.pi, _TRIES))
            spots = np.column_stack([xy, np.full(_TRIES, beside[2] - beside[5] / 2)])
        else:
            beside = None
        for spot in spots[rng.integers(max(len(spots), 1), size=_TRIES * bool(len(spots)))]:
            angle = np.arctan2(spot[1], spot[0]) - np.arctan2(thing.box[1], thing.box[0])
            placed = (thing.xyz @ yaw_matrix(angle).T + spot).astype(np.float32)
            outline = placed[:: len(placed) // 24 + 1, :2]
            gap = self._tree.query(outline, distance_upper_bound=2 * CLOSE_M)[0].min()
            box = np.array(
                [*spot + (0, 0, thing.box[5] / 2), *thing.box[3:6], thing.box[6] + angle]
            )
            as_asked = beside is not None or (gap < CLOSE_M) == close
            if as_asked and gap > _TOUCHING_M and self._claim(box):
                placed = self._as_scanned(placed, np.hypot(*spot[:2]) / reach, rng)
                owners = np.zeros(len(placed), int)
                return LabelledScan(placed, owners, one_of([thing.name])[None], box[None])
        return None

    def _as_scanned(self, xyz: Floats, farther: float, rng: Generator) -> Floats:
        """Keep the returns under the highest beam, and farther off only one for each ray."""
        xyz = xyz[xyz[:, 2] < self._top_slope * np.hypot(xyz[:, 0], xyz[:, 1])]
        if farther <= 1.15:
            return xyz
        cells, order = _cells(xyz, (COLUMN_STEP_DEG, BEAM_STEP_DEG)), rng.permutation(len(xyz))
        return np.asarray(xyz[order[np.unique(cells[order], return_index=True)[1]]])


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
