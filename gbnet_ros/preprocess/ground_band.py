"""Each return's height above the ground surface, and the band around it that is ground."""

import numpy as np

from gbnet_ros.config import GroundConfig
from gbnet_ros.preprocess.ground_grid import SECTORS, PolarGrid, Records, is_flat, ring_radius
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

#: A return this far under all the ground near it is not on the ground.
_SUNKEN_M = 0.15
#: The band grows by this many times the roughness,
_ROUGHNESSES = 2.0
#: and by this much for each metre to the nearest ground that was seen.
_BAND_PER_GAP = 0.012
#: Where something sticks out of the band, only this share of it is ground.
_FOOT_SHARE = 0.6
#: Roughness is averaged over about this distance, and over three cells at least, and one cell
#: counts for no more than this height: an obstacle must not hide itself.
_ROUGHNESS_RUN_M, _MIN_KEPT, _MAX_KEPT = 1.2, 0.7, 0.97
_MAX_ROUGHNESS_M = 0.12
#: Ground that was passed bounds a hollow's sides; the bound sinks by this much a metre.
_RIM_FADE = 0.02
#: A rise no higher than a step and longer than this is a kerb.
_KERB_LENGTH_M = 3.0

_PLANE = np.dtype(
    [
        ("z", np.float32),  # at x = y = 0
        ("dx", np.float32),
        ("dy", np.float32),
        ("above", np.float32),  # how far above the plane the ground reaches,
        ("below", np.float32),  # and below it
    ]
)


def measure_heights(
    points: Floats, grid: PolarGrid, patches: Records, config: GroundConfig
) -> tuple[Floats, Mask]:
    """Return the heights [N] in metres of the points that made `grid`, and which are ground."""
    thin_m, step_m = float(config.thickness_m), float(config.max_step_m)
    thick_m = max(thin_m, float(config.max_thickness_m))
    planes = np.zeros(len(patches), _PLANE)
    roughness = np.zeros((len(patches) // SECTORS, SECTORS, 2), np.float32)
    _fit_planes(grid.cells, grid.starts, patches, planes, roughness.reshape(-1, 2), step_m)
    _blur(roughness)
    rises = np.zeros(len(patches), np.float32)
    _widen(grid.cells, patches, planes, roughness.reshape(-1, 2), rises, thin_m, thick_m, step_m)
    _cover_kerbs(grid.cells, planes, rises, np.empty(len(patches), np.int32), thin_m)
    heights, mask = np.empty(len(points), np.float32), np.empty(len(points), bool)
    _classify(points.ravel(), grid.cell_of, planes, np.float32(thick_m), heights, mask)
    return heights, mask


@kernel
def _fit_planes(
    cells: Records, starts: Ints, patches: Records, planes: Records, sums: Floats, step_m: float
) -> None:
    """Also put into `sums` [cells, 2] each ground cell's weighted root of roughness, and weight."""
    rims = np.zeros(SECTORS, np.float32)
    rings = len(cells) // SECTORS
    for ring in range(rings):
        radius, first = ring_radius(ring + 0.5), ring * SECTORS
        width = 2 * np.pi * radius / SECTORS
        depth = ring_radius(ring + 1.0) - ring_radius(ring + 0.0)
        for s in range(SECTORS):
            c = first + s
            cell, patch, plane = cells[c], patches[c], planes[c]
            rims[s] = max(rims[s] - _RIM_FADE * depth, patch["level"])
            if starts[c + 1] == starts[c]:
                continue
            right, left = s - 1 if s else SECTORS - 1, s + 1 if s + 1 < SECTORS else 0
            # The smaller of two slopes that agree, so that a kerb on one side tilts nothing.
            a = patch["level"] - patches[first + right]["level"]
            b = patches[first + left]["level"] - patch["level"]
            across = min(max(min(a, b), 0.0), max(a, b)) / max(width, 0.2)
            cos, sin = cell["x"] / (cell["range"] + 1e-6), cell["y"] / (cell["range"] + 1e-6)
            dx, dy = patch["trend"] * cos - across * sin, patch["trend"] * sin + across * cos
            z = patch["level"] - patch["trend"] * radius
            above = below = 0.0
            for row in range(max(ring - 1, 0), min(ring + 2, rings)):
                for side in (right, s, left):
                    n = np.uint32(row * SECTORS + side)
                    rise = cells[n]["z"] - z - dx * cells[n]["x"] - dy * cells[n]["y"]
                    rise *= patches[n]["gap"] == 0
                    above, below = max(above, rise), min(below, rise)
            plane["z"], plane["dx"], plane["dy"] = z, dx, dy
            # A lower return is a late one only if its ray may have met the ground on its way.
            plane["below"] = min(below - _SUNKEN_M, patch["sight"] - patch["level"] + _SUNKEN_M)
            # The side of a hollow is ground, but the face of a terrace is an obstacle.
            plane["above"] = min(above, max(step_m, rims[s] - patch["level"]))
            if patch["gap"] == 0 and is_flat(cell):
                tilt_m = (abs(patch["trend"]) * depth + abs(across) * width) / 4
                rough_m = max(cell["top"] - cell["z"] - tilt_m, min(above, -below))
                sums[c, 0], sums[c, 1] = radius * np.sqrt(min(rough_m, _MAX_ROUGHNESS_M)), radius


@kernel
def _blur(sums: Floats) -> None:
    """Blur [rings, SECTORS, 2] in place, with an exponential filter run both ways on each axis."""
    rings = len(sums)
    for ring in range(rings):
        kept = _kept(2 * np.pi * ring_radius(ring + 0.5) / SECTORS)
        rest, row = np.float32(1) - kept, sums[ring]
        for direction in (1, -1):
            total = weight = np.float32(0)
            for turn in range(-SECTORS // 8, SECTORS):
                s = turn if direction > 0 else -1 - turn
                total, weight = kept * total + rest * row[s, 0], kept * weight + rest * row[s, 1]
                if turn >= 0:
                    row[s, 0], row[s, 1] = total, weight
    for direction in (1, -1):
        for turn in range(1, rings):
            ring = turn if direction > 0 else rings - 1 - turn
            kept = _kept(ring_radius(ring + 1.0) - ring_radius(ring + 0.0))
            row, before = sums[ring].ravel(), sums[ring - direction].ravel()
            for k in range(2 * SECTORS):
                row[k] += kept * before[k]


@kernel
def _kept(size_m: float) -> np.float32:
    """Return the share of a running mean that is carried across a cell of this size."""
    return np.float32(min(max(1 - size_m / _ROUGHNESS_RUN_M, _MIN_KEPT), _MAX_KEPT))


@kernel
def _widen(
    cells: Records,
    patches: Records,
    planes: Records,
    sums: Floats,
    rises: Floats,
    thin_m: float,
    thick_m: float,
    step_m: float,
) -> None:
    """Add the band to each plane. Note in `rises` what sticks out of it by no more than a step."""
    for c in range(len(cells)):
        cell, plane = cells[c], planes[c]
        if cell["range"] == 0:
            continue
        rough_m = (sums[c, 0] / (sums[c, 1] + 1e-9)) ** 2
        band_m = min(thin_m + _ROUGHNESSES * rough_m + _BAND_PER_GAP * patches[c]["gap"], thick_m)
        top_m = cell["top"] - plane["z"] - plane["dx"] * cell["x"] - plane["dy"] * cell["y"]
        if top_m > band_m + plane["above"]:
            band_m = max(thin_m, _FOOT_SHARE * band_m)
        plane["above"] = max(band_m, plane["above"] + band_m / 2)
        if plane["above"] < top_m < step_m + band_m / 2:
            rises[c] = top_m


@kernel
def _cover_kerbs(
    cells: Records, planes: Records, rises: Floats, queue: Ints, margin_m: float
) -> None:
    """Raise the band over each long chain of low rises, and over the cells beside it.

    This finds the kerb of a pavement that is too narrow, or too hidden, to fill a cell.
    """
    for seed in range(len(rises)):
        if rises[seed] <= 0:
            continue
        queue[0], rises[seed], done, count = seed, -rises[seed], 0, 1
        x0 = x1 = cells[seed]["x"]
        y0 = y1 = cells[seed]["y"]
        while done < count:
            c, done = queue[done], done + 1
            x, y = cells[c]["x"], cells[c]["y"]
            x0, x1, y0, y1 = min(x0, x), max(x1, x), min(y0, y), max(y1, y)
            for k in range(25):
                near = _neighbour(c, k // 5 - 2, k % 5 - 2, len(rises))
                if rises[near] > 0:
                    queue[count], rises[near], count = near, -rises[near], count + 1
        if count > 3 and (x1 - x0) ** 2 + (y1 - y0) ** 2 > _KERB_LENGTH_M**2:
            for c in queue[:count]:
                for k in range(9):
                    plane = planes[_neighbour(c, k // 3 - 1, k % 3 - 1, len(rises))]
                    plane["above"] = max(plane["above"], margin_m / 2 - rises[c])


@kernel
def _neighbour(c: int, rings: int, sectors: int, count: int) -> int:
    """Return the cell that many `rings` and `sectors` from `c`; past the grid's edge, `c`."""
    near = (c // SECTORS + rings) * SECTORS + (c + sectors) % SECTORS
    return near if 0 <= near < count else c


@kernel
def _classify(
    flat: Floats, cell_of: Ints, planes: Records, thick_m: np.float32, heights: Floats, mask: Mask
) -> None:
    """On a kerb or a bank, the heights of ground returns are cut to the band."""
    for i in range(len(cell_of)):
        plane = planes[cell_of[i]]
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        height = z - plane["z"] - plane["dx"] * x - plane["dy"] * y
        is_ground = (height <= plane["above"]) & (height >= plane["below"])
        cut = min(max(height, np.float32(-_SUNKEN_M)), thick_m)
        heights[i], mask[i] = cut if is_ground else height, is_ground
