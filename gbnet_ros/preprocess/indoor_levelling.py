"""Up and the floor of a room, or the top of a table, from the directions of its surfaces."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from gbnet_ros.geometry.level import BASE_FRAME_M, USUAL_HEIGHT_M, Level
from gbnet_ros.geometry.surfaces import Surfaces
from gbnet_ros.geometry.thinning import thin
from gbnet_ros.utils.arrays import Floats

_SAMPLE = 2048
_MIN_VOXELS = 30  # fewer normals show no direction
_CANDIDATES = 96  # one of so many falls on a surface that is a thirtieth of the view
_ALIGNED = np.cos(np.radians(20))  # the scatter of a depth camera's normals
KNOWN_UP_COSINE = np.cos(np.radians(12))  # a ramp, or a robot that rocks

# The floor. A candidate for up is scored by the normals that lie along it or across it.
_MAX_TILT_COSINE = 0.26  # 75 degrees
_MIN_WALL_SINE = 0.6  # two walls that are nearer to parallel fix no direction
_LEVEL_SHARPNESS, _UPRIGHT_SHARPNESS = 60, 40  # kernels about 9 degrees wide
_FACING_UP_WEIGHT = 0.5
_LOOK_DOWN_TANGENT = 0.3  # cameras are tilted about 17 degrees down
_FLOOR_PRIOR = ((0.2, 0.6, 0.85), (0.3, 0.55, 1))  # the cosine to the likely up, and its weight
_REFINING_SHARPNESS = (30, 60, 100)
_PRIOR_NORMALS = 3  # the expected up counts as this many normals
_LOWEST_QUANTILE, _BOTTOM_QUANTILE = 0.012, 0.003  # above stray returns and reflections
_FLOOR_SEARCH_M, _MAX_FLOOR_ABOVE_ORIGIN_M = 0.15, 0.06
_MIN_FLOOR_SHARE = 0.006
_BIN_M, _PEAK_WIDTH_M = 0.01, 0.025
_FLOOR_BAND_M, _FLOOR_TRUST_M = 0.05, 0.15

# The table. Candidate planes are seeded by weight, and scored by the weight that lies on them.
_CENTRE_SHARPNESS = 4  # the weight halves 34 degrees off the middle of the view
_NEAREST_M = 0.4  # nearer voxels, as of a gripper, gain no more weight
_BAND_M, _BAND_PER_M = 0.006, 0.008  # depth noise
_AVERAGING_BANDS = (3, 1.5)
_TABLE_PRIOR = ((-0.45, 0, 0.3), (0.2, 0.5, 1))  # the cosine to the expected up, and its weight
_TRAY_M, _TRAY_PENALTY = 0.35, 0.7
_MIN_TABLE_SHARE = 0.06


def find_floor(surfaces: Surfaces, expected_up: Floats, *, known: bool = False) -> Level:
    """Find the direction along which surfaces are level or upright, and the lowest level one.

    The floor may be a small part of the view, so walls and furniture help to fix the direction.
    A wall could pass for a floor, so the direction must be within 75 degrees of `expected_up`.
    """
    points, normals = _sample(surfaces, 4 * _SAMPLE)
    if len(points) < _MIN_VOXELS:
        return Level(expected_up, USUAL_HEIGHT_M, found=False)
    few = normals[:_SAMPLE]
    # A level surface's own normal, and the direction that lies in two walls.
    pairs = np.cross(few[:_CANDIDATES], few[-_CANDIDATES:])
    pairs = pairs[np.linalg.norm(pairs, axis=1) > _MIN_WALL_SINE]
    pairs *= np.sign(pairs @ expected_up)[:, None] / np.linalg.norm(pairs, axis=1, keepdims=True)
    limit = KNOWN_UP_COSINE if known else _MAX_TILT_COSINE
    own = few[few @ expected_up > limit][:_CANDIDATES]
    candidates = np.vstack([expected_up, own, pairs[pairs @ expected_up > limit]]).astype(
        np.float32
    )
    cosines = few @ candidates.T
    level, upright = (
        np.exp((np.abs(cosines) - 1) * _LEVEL_SHARPNESS),
        np.exp(cosines * cosines * -_UPRIGHT_SHARPNESS),
    )
    # Cameras look down more often than up, and see floors and tops more often than ceilings.
    ahead = (points / np.linalg.norm(points, axis=1, keepdims=True)).mean(0)
    likely = expected_up - _LOOK_DOWN_TANGENT * (ahead - (ahead @ expected_up) * expected_up)
    prior = np.interp(candidates @ likely / np.linalg.norm(likely), *_FLOOR_PRIOR)
    merit = (
        np.sqrt((level * (cosines > 0)).mean(0)) * _FACING_UP_WEIGHT + (level + upright).mean(0)
    ) * prior
    up = _refine(normals, candidates[np.argmax(merit)], expected_up)

    heights = points @ up
    # Of level surfaces, a floor has next to nothing beneath it.
    lowest = np.quantile(heights, _LOWEST_QUANTILE)
    flat = (np.abs(normals @ up) > _ALIGNED) & (
        heights < min(lowest + _FLOOR_SEARCH_M, _MAX_FLOOR_ABOVE_ORIGIN_M)
    )
    if flat.mean() < _MIN_FLOOR_SHARE:
        return Level(up, max(-float(np.quantile(heights, _BOTTOM_QUANTILE)), 0.0), found=False)
    level_m = _densest(heights[flat], _PEAK_WIDTH_M)
    return _fit(points[flat], Level(up, -level_m), _FLOOR_BAND_M, trust=_FLOOR_TRUST_M)


def find_table(surfaces: Surfaces, expected_up: Floats, *, known: bool = False) -> Level:
    """Find the plane that carries the objects, at any camera angle.

    It is large, near, in the middle of the view and has things on it. A wall behind or the floor
    around may be larger, so `expected_up` counts too.
    """
    points, normals = _sample(surfaces, _SAMPLE)
    missing = Level(expected_up, -float((points @ expected_up).min(initial=0)), found=False)
    if len(points) < _MIN_VOXELS:
        return missing
    # Planes that pass by the origin, or above it, face up as a transform says, or else as expected.
    offsets, cosines = (points * normals).sum(1), normals @ expected_up
    normals[(cosines < -_ALIGNED) & (known | (offsets > -BASE_FRAME_M))] *= -1
    ranges = np.linalg.norm(points, axis=1)
    ways = points / ranges[:, None]
    middle = ways.mean(0) / max(np.linalg.norm(ways.mean(0)), 1e-6)
    weights = np.exp(_CENTRE_SHARPNESS * (ways @ middle)) / ranges.clip(_NEAREST_M) ** 2
    weights /= weights.sum()
    seeds = np.searchsorted(np.cumsum(weights), (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES)
    ups, bands = normals[seeds], _BAND_M + _BAND_PER_M * ranges[:, None]
    alike = normals @ ups.T > _ALIGNED
    for slack in _AVERAGING_BANDS:  # One voxel's normal is rough, so average its plane's.
        heights = points @ ups.T - (points[seeds] * ups).sum(1)
        ups = (alike & (np.abs(heights) < slack * bands)).T @ normals + 1e-6 * ups
        ups /= np.linalg.norm(ups, axis=1, keepdims=True)
    offsets = -(points[seeds] * ups).sum(1)
    heights = points @ ups.T + offsets
    support = weights @ (alike & (np.abs(heights) < bands))
    cosines = ups @ expected_up
    prior = cosines > KNOWN_UP_COSINE if known else np.interp(cosines, *_TABLE_PRIOR)
    # A tray or a box's lid has the table close beneath it; a table has the floor far beneath.
    beneath = weights @ (alike & (heights < -bands) & (heights > -_TRAY_M))
    best = int(np.argmax((support - _TRAY_PENALTY * beneath) * prior))
    if support[best] * (prior[best] > 0) < _MIN_TABLE_SHARE:
        return missing
    points, normals = _sample(surfaces, 2 * _SAMPLE)
    level = Level(ups[best], float(offsets[best]))
    return _fit(
        points[np.abs(normals @ level.up) > _ALIGNED], level, float(bands[seeds[best], 0]), trust=0
    )


def _sample(surfaces: Surfaces, count: int) -> tuple[Floats, Floats]:
    rows = thin(surfaces.points, count)
    rows = rows[surfaces.normals.take(rows, axis=0).any(1)]
    return surfaces.points.take(rows, axis=0), surfaces.normals.take(rows, axis=0)


def _refine(normals: Floats, up: Floats, expected_up: Floats) -> Floats:
    """Turn `up` along the level surfaces' normals and across the upright ones'."""
    for sharpness in _REFINING_SHARPNESS:
        cosines = normals @ up.astype(np.float32)
        pull = np.exp((np.abs(cosines) - 1) * 2 * sharpness) - np.exp(cosines**2 * -sharpness)
        # A single wall leaves the turn about its normal free.
        tensor = (normals.T * pull) @ normals + _PRIOR_NORMALS * np.outer(expected_up, expected_up)
        best = np.linalg.eigh(tensor)[1][:, -1]
        up = best if best @ up > 0 else -best
    return up


def _densest(values: Floats, width_m: float) -> float:
    counts = np.bincount(((values - values.min()) / _BIN_M).astype(int)).astype(float)
    return float(
        values.min() + (gaussian_filter1d(counts, width_m / _BIN_M).argmax() + 0.5) * _BIN_M
    )


def _fit(points: Floats, level: Level, band_m: float, trust: float) -> Level:
    """Fit the plane to the points near it. A patch narrower than `trust`, in m, hardly tilts it."""
    up, height_m = level.up.astype(np.float64), level.height_m
    rows = np.ascontiguousarray(points.T, np.float64)
    for band in (2 * band_m, band_m, band_m):
        weights = np.exp(-np.square(((up @ rows + height_m) / band) ** 2).clip(max=50))
        centre = rows @ weights / weights.sum()
        spread = rows - centre[:, None]
        tensor = (spread * weights) @ spread.T / weights.sum()
        normal = np.linalg.eigh(tensor - 4 * trust**2 * np.outer(level.up, level.up))[1][:, 0]
        up = normal if normal @ up > 0 else -normal
        height_m = -float(centre @ up)
    return Level(up, height_m)
