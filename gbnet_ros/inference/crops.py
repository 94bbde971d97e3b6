"""The proposer's and the confirmer's inputs and box code. Part of the bundle format.

A crop shows a region with its surroundings, so it needs no clean cluster. A region is a row of
(x, y, length, width, yaw). Its frame stands on the ground at its centre, and is turned and mirrored
so that the sensor lies towards -x and -y.
"""

from typing import NamedTuple

import numpy as np

from gbnet_ros.geometry.boxes import longest_first, turn, wrap
from gbnet_ros.inference.context_cues import overhead
from gbnet_ros.inference.voxel_grid import CELL_M, REACH_M, SIDE, VoxelGrid, cell_index
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

#: The side of the region around a seed, a person or a rider.
SMALL_REGION_M = 0.9
#: The output `boxes`, in the region's frame. The logit of its quality follows these.
CROP_CODE_NAMES = (
    *("offset_x", "offset_y", "bottom", "log_length_ratio", "log_width_ratio", "log_height"),
    *("sin_2yaw", "cos_2yaw"),
)
USUAL_HEIGHT_M = 1.7
_MAX_LOG_RATIO = 3.2  # A seed's region to a tram.
_VEHICLE_SIZES_M = ((3.0, 1.5), (20.0, 3.2))  # the least and the greatest region for a vehicle
_MARGIN_M = 0.6  # A crop reaches this far beyond its region: a bicycle's ends, or a box's error.
_CONTEXT_M = 2.0  # Whole cells are seen this much farther again.
_CORE_MARGIN = 0.08  # The core is the region and this share more. Most picks are of it:
_CORE_SHARE = 0.67
# The occupancy layers part at knee, hip, chest, shoulder, over a head and over a van.
_LAYER_TOPS_M = (0.5, 0.85, 1.2, 1.55, 2.05, 2.7)
_LAYERS = len(_LAYER_TOPS_M) + 1
_LAYER_AT = np.searchsorted(_LAYER_TOPS_M, (np.arange(64) + 0.5) / 20)  # by twentieths of a metre
_CONTEXT_BINS = 6
_SLICES, _SLICE_M, _FIRST_SLICE_M = 12, 0.18, 0.2
_SCALARS = 11
#: The occupancy grid's bins along a side, for each task.
BINS = {"propose": 4, "confirm": 8}


def cue_count(task: str) -> int:
    return BINS[task] ** 2 * _LAYERS + 2 * _CONTEXT_BINS**2 + 5 * _SLICES + _SCALARS


class Crops(NamedTuple):
    regions: Floats  # [K, 5], each turned away from the sensor
    mirrors: Floats  # [K], -1 where y is mirrored
    ground_z: Floats  # [K]
    points: Floats  # [K, N, 3]: x and y as shares of the crop's half sides, and metres up less 1
    cues: Floats  # [K, cue_count]
    picks: Ints  # [K, N], the points' voxels, the core's first; -1 in an empty crop

    @property
    def inputs(self) -> dict[str, Floats]:
        return {"points": self.points, "cues": self.cues}

    @property
    def in_core(self) -> Mask:
        """Tell [K, N] which points lie in their region, and not in its margin."""
        half = self.regions[:, None, 2:4] / 2
        limits = (1 + _CORE_MARGIN) * half / (half + _MARGIN_M)
        return np.asarray((np.abs(self.points[..., :2]) < limits).all(-1))

    def encode(self, boxes: Floats) -> Floats:
        """Express one levelled box [K, 7] for each region as a code [K, 8]."""
        regions = self.regions
        offsets = turn(boxes[:, :2] - regions[:, :2], -regions[:, 4])
        offsets[:, 1] *= self.mirrors
        angles = 2 * (boxes[:, 6] - regions[:, 4]) * self.mirrors
        bottoms = boxes[:, 2] - boxes[:, 5] / 2 - self.ground_z
        ratios = np.column_stack([boxes[:, 3:5] / regions[:, 2:4], boxes[:, 5] / USUAL_HEIGHT_M])
        return np.column_stack([offsets, bottoms, np.log(ratios), np.sin(angles), np.cos(angles)])

    def decode(self, codes: Floats) -> Floats:
        regions = self.regions
        offsets = np.column_stack([codes[:, 0], codes[:, 1] * self.mirrors])
        sizes = np.exp(codes[:, 3:6].clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO), dtype=float)
        sizes[:, :2] *= regions[:, 2:4]
        sizes[:, 2] *= USUAL_HEIGHT_M
        yaws = regions[:, 4] + np.arctan2(codes[:, 6], codes[:, 7]) * self.mirrors / 2
        z = self.ground_z + codes[:, 2] + sizes[:, 2] / 2
        return np.column_stack([regions[:, :2] + turn(offsets, regions[:, 4]), z, sizes, yaws])


def small_regions(xy: Floats) -> Floats:
    """Return squares around places [K, 2], each facing the sensor."""
    sides = np.full((len(xy), 2), SMALL_REGION_M)
    return np.column_stack([xy, sides, np.arctan2(xy[:, 1], xy[:, 0])])


def regions_of(boxes: Floats, is_vehicle: Mask) -> Floats:
    """Return the regions in which to confirm boxes [K, 7]. Only a vehicle's has its shape."""
    boxes = longest_first(boxes)
    own = np.column_stack([boxes[:, :2], boxes[:, 3:5].clip(*_VEHICLE_SIZES_M), boxes[:, 6]])
    return np.where(is_vehicle[:, None], own, small_regions(boxes[:, :2]))


def footprints_of(regions: Floats) -> Floats:
    """Return regions as boxes [K, 7] of one height, to measure their overlaps."""
    return np.insert(regions, (2, 4), 1, axis=1)


def crop(grid: VoxelGrid, regions: Floats, task: str, count: int, sensor_height_m: float) -> Crops:
    """Take `count` voxels and the cues of each region, for the network of `task`."""
    bearings = np.arctan2(regions[:, 1], regions[:, 0])
    aspects = wrap(bearings - regions[:, 4], np.pi).round(6)
    regions = np.column_stack([regions[:, :4], bearings - aspects])
    mirrors = np.where(aspects < 0, -1.0, 1.0)
    cues = np.zeros((len(regions), cue_count(task)), np.float32)
    points, picks, ground_z = _crop(grid[:4], regions, mirrors, BINS[task], count, cues)
    # Flat boxes at the height of a head: do the beams end there, or does something go on up?
    heads = np.zeros((len(regions), 7))
    heads[:, :2], heads[:, 2] = regions[:, :2], ground_z + USUAL_HEIGHT_M
    cues[:, -8:-6] = overhead(grid.points, heads, sensor_height_m)
    cues[:, -6] = np.log(np.hypot(regions[:, 0], regions[:, 1]).clip(1) / 15)
    cues[:, -5], cues[:, -4] = np.sin(np.abs(aspects)), np.cos(aspects)
    cues[:, -3:-1] = np.log(regions[:, 2:4] / (4.0, 1.7))
    cues[:, -1] = regions[:, 2] > SMALL_REGION_M
    return Crops(regions, mirrors, ground_z, points, cues, picks)


@kernel
def _crop(
    grid: tuple[Floats, Floats, Ints, Floats],
    regions: Floats,
    mirrors: Floats,
    bins: int,
    count: int,
    cues: Floats,
) -> tuple[Floats, Ints, Floats]:
    voxels, heights, starts, tops = grid
    points = np.zeros((len(regions), count, 3), np.float32)
    picks = np.full((len(regions), count), -1, np.int32)
    ground_z = np.zeros(len(regions))
    # The core's voxels fill these from the front, and the others from the back.
    local, rows = np.empty((len(voxels), 3), np.float32), np.empty(len(voxels), np.int32)
    context = bins * bins * _LAYERS
    slices = context + 2 * _CONTEXT_BINS**2
    for k in range(len(regions)):
        cx, cy, length, width, yaw = regions[k]
        cos, sin = np.cos(yaw), np.sin(yaw)
        half_x, half_y = length / 2 + _MARGIN_M, width / 2 + _MARGIN_M
        _context(starts, tops, regions[k], mirrors[k], cues[k, context:slices])
        reach_x = abs(cos) * half_x + abs(sin) * half_y
        reach_y = abs(sin) * half_x + abs(cos) * half_y
        a, b = np.float32(cos / half_x), np.float32(sin / half_x)
        c, d = np.float32(-sin / half_y * mirrors[k]), np.float32(cos / half_y * mirrors[k])
        core_u = np.float32((1 + _CORE_MARGIN) * length / 2 / half_x)
        core_v = np.float32((1 + _CORE_MARGIN) * width / 2 / half_y)
        low, high = cell_index(cy - reach_y), cell_index(cy + reach_y) + 1
        inner, outer, ground = 0, 0, 0.0
        for i in range(cell_index(cx - reach_x), cell_index(cx + reach_x) + 1):
            for row in range(np.uint32(starts[i * SIDE + low]), np.uint32(starts[i * SIDE + high])):
                x, y = voxels[row, 0] - np.float32(cx), voxels[row, 1] - np.float32(cy)
                u, v = a * x + b * y, c * x + d * y
                if max(abs(u), abs(v)) < 1:
                    is_core = (abs(u) < core_u) & (abs(v) < core_v)
                    at = np.uint32(inner if is_core else len(rows) - 1 - outer)
                    local[at, 0], local[at, 1], local[at, 2], rows[at] = u, v, voxels[row, 2], row
                    ground += (voxels[row, 2] - heights[row]) * is_core
                    inner, outer = inner + is_core, outer + 1 - is_core
        if inner == 0:
            continue
        ground_z[k] = ground / inner
        rest = len(rows) - outer
        _occupancy(local[:inner], ground_z[k], bins, cues[k])
        _occupancy(local[rest:], ground_z[k], bins, cues[k])
        for n in range(context):
            cues[k, n] = np.sqrt(min(cues[k, n], np.float32(36))) * np.float32(1 / 3)
        top = _slices(local[:inner], ground_z[k], cues[k, slices : slices + 5 * _SLICES])
        cues[k, -11], cues[k, -10] = np.log(inner / 30) / 2, np.log((outer + 1) / 30) / 2
        cues[k, -9] = top - USUAL_HEIGHT_M

        # Systematic sampling: the voxels' order sweeps the crop, so even steps spread over it.
        own = min(inner, max(int(_CORE_SHARE * count), count - outer))
        others = min(outer, count - own)
        for slot in range(count):
            n = slot if slot < own + others else (slot - own - others) % own
            if n < own:
                at = np.uint32((n + 0.5) * inner / own)
            else:
                at = np.uint32(rest + (n - own + 0.5) * outer / others)
            points[k, slot, 0], points[k, slot, 1] = local[at, 0], local[at, 1]
            points[k, slot, 2], picks[k, slot] = local[at, 2] - ground_z[k] - 1, rows[at]
    return points, picks, ground_z


@kernel
def _occupancy(local: Floats, ground_z: float, bins: int, counts: Floats) -> None:
    """Count voxels into [layers, bins, bins], each shared among the four nearest bins."""
    scale, one = np.float32((bins - 1) / 2 - 1e-4), np.float32(1)
    for n in range(len(local)):
        u, v = (local[n, 0] + one) * scale, (local[n, 1] + one) * scale
        i, j = np.int32(u), np.int32(v)
        du, dv = u - np.float32(i), v - np.float32(j)
        layer = _LAYER_AT[min(max(int((local[n, 2] - ground_z) * 20), 0), len(_LAYER_AT) - 1)]
        at = (layer * bins + i) * bins + j
        counts[np.uint32(at)] += (one - du) * (one - dv)
        counts[np.uint32(at + 1)] += (one - du) * dv
        counts[np.uint32(at + bins)] += du * (one - dv)
        counts[np.uint32(at + bins + 1)] += du * dv


@kernel
def _slices(core: Floats, ground_z: float, cues: Floats) -> float:
    """Give each level slice its count and its extents (Kidono et al. 2011). Return the top."""
    top = 0.0
    for n in range(len(core)):
        u, v, z = 2 * core[n, 0], 2 * core[n, 1], core[n, 2] - ground_z
        at = np.uint32(5 * min(max(int((z - _FIRST_SLICE_M) * (1 / _SLICE_M)), 0), _SLICES - 1))
        if cues[at] == 0:
            cues[at + 1], cues[at + 2], cues[at + 3], cues[at + 4] = u, u, v, v
        cues[at] += 1
        cues[at + 1], cues[at + 2] = min(cues[at + 1], u), max(cues[at + 2], u)
        cues[at + 3], cues[at + 4] = min(cues[at + 3], v), max(cues[at + 4], v)
        top = max(top, z)
    for n in range(0, len(cues), 5):
        cues[n] = np.sqrt(min(cues[n], 36)) / 3
    return top


@kernel
def _context(starts: Ints, tops: Floats, region: Floats, mirror: float, cues: Floats) -> None:
    """Give each bin of a coarse grid around the crop its greatest height and its voxel count."""
    cx, cy, length, width, yaw = region
    cos, sin = np.cos(yaw), np.sin(yaw)
    half_x, half_y = length / 2 + _MARGIN_M + _CONTEXT_M, width / 2 + _MARGIN_M + _CONTEXT_M
    reach_x, reach_y = abs(cos) * half_x + abs(sin) * half_y, abs(sin) * half_x + abs(cos) * half_y
    per_x, per_y = 1 / half_x, mirror / half_y
    for i in range(cell_index(cx - reach_x), cell_index(cx + reach_x) + 1):
        for j in range(cell_index(cy - reach_y), cell_index(cy + reach_y) + 1):
            cell = np.uint32(i * SIDE + j)
            if tops[cell] == 0:
                continue
            x, y = (i + 0.5) * CELL_M - REACH_M - cx, (j + 0.5) * CELL_M - REACH_M - cy
            u, v = (cos * x + sin * y) * per_x, (cos * y - sin * x) * per_y
            if max(abs(u), abs(v)) < 0.999:
                row, column = int((u + 1) * (_CONTEXT_BINS / 2)), int((v + 1) * (_CONTEXT_BINS / 2))
                at = np.uint32(2 * (row * _CONTEXT_BINS + column))
                cues[at] = max(cues[at], tops[cell] / 2)
                cues[at + 1] += starts[cell + 1] - starts[cell]
    for n in range(1, len(cues), 2):
        cues[n] = np.sqrt(min(cues[n], 256)) / 8
