"""Which way is up, and how far below the sensor the ground lies."""

from dataclasses import replace

import numpy as np

from gbnet_ros.geometry.level import Level
from gbnet_ros.utils.arrays import Floats, kernel

_DRAWS = np.random.RandomState(0).random_sample((768, 9))
_ON_PLANE_M = 0.12
_BENEATH_M = 0.35
_MIN_SUPPORT = 0.02
_KNOWN_UP_COSINE = np.cos(np.radians(12))


def find_level(sample: Floats, expected_up: Floats, *, known: bool = False) -> Level:
    """Find the plane that carries the scene: many points on it, and few beneath.

    Walls and ceilings are such planes too, so one near `expected_up` is preferred. With `known`,
    as from a transform, no other is considered. With no such plane in view, `expected_up` stands
    and the lowest points set the height.
    """
    if len(sample) < 3:
        return Level(expected_up, 0.0, found=False)
    weights = _weights(sample)
    planes, support = _score_planes(
        np.ascontiguousarray(sample.T, np.float32), (weights * 2**20).astype(np.int32), _DRAWS
    )
    cosine = planes[:, :3] @ expected_up
    if known:
        prior = (cosine > _KNOWN_UP_COSINE).astype(float)
    else:
        prior = np.interp(cosine, [-0.9, -0.5, 0.2, 0.55, 0.85], [0.14, 0.08, 0.08, 0.5, 1.0])
    merit = support / 2**20 * prior
    best = int(np.argmax(merit))
    if merit[best] < _MIN_SUPPORT:
        return Level(expected_up, -float(np.quantile(sample @ expected_up, 0.02)), found=False)
    return _refine(sample, weights, planes[best, :3], float(planes[best, 3]))


def with_last_level(level: Level, last: Level | None, *, keep_up: bool) -> Level:
    """With no ground in view, take the `last` height, and unless `keep_up` its direction too."""
    if level.found or last is None:
        return level
    return replace(level if keep_up else last, height_m=last.height_m, found=False, remembered=True)


def cuts_a_room(level: Level, sample: Floats) -> bool:
    """Tell whether a plane is only a slice through walls and furniture, which hide the floor.

    Points crowd on a real surface. Along a slice, as many lie a little above it.
    """
    if len(sample) < 3:
        return False
    heights, weights = sample @ level.up + level.height_m, _weights(sample)
    on = weights @ (np.abs(heights) < _ON_PLANE_M)
    above = weights @ (np.abs(heights - 2 * _ON_PLANE_M) < _ON_PLANE_M)
    is_blurred = weights @ (np.abs(heights) < _ON_PLANE_M / 3) <= on / 2
    # A sensor's level beam draws a sharper slice than any other.
    contrast, reach_m = (4, 12) if abs(level.height_m) < _ON_PLANE_M else (2, 20)
    is_enclosed = np.mean(np.linalg.norm(sample, axis=1) < reach_m) > 0.9
    return bool(is_enclosed and is_blurred and on < contrast * above)


def _weights(sample: Floats) -> Floats:
    """Returns crowd near the sensor; weighting by range makes support mean area."""
    ranges = np.clip(np.linalg.norm(sample, axis=1), 0.5, 12.0)
    return ranges / ranges.sum()


@kernel
def _score_planes(sample: Floats, weights: Floats, draws: Floats) -> tuple[Floats, Floats]:
    """Return planes [D, 4] through nearby triples of the sample [3, N], and their support."""
    x, y, z = sample[0], sample[1], sample[2]
    planes = np.zeros((len(draws), 4))
    support = np.zeros(len(draws))
    edges = np.empty((2, 3))
    for d in range(len(draws)):
        a = int(draws[d, 0] * len(x))
        for side in range(2):
            shortest = np.inf
            for draw in draws[d, 1 + 4 * side : 5 + 4 * side]:
                b = int(draw * len(x))
                ex, ey, ez = x[b] - x[a], y[b] - y[a], z[b] - z[a]
                if ex * ex + ey * ey + ez * ez < shortest:
                    shortest = ex * ex + ey * ey + ez * ez
                    edges[side, 0], edges[side, 1], edges[side, 2] = ex, ey, ez
        cx = edges[0, 1] * edges[1, 2] - edges[0, 2] * edges[1, 1]
        cy = edges[0, 2] * edges[1, 0] - edges[0, 0] * edges[1, 2]
        cz = edges[0, 0] * edges[1, 1] - edges[0, 1] * edges[1, 0]
        norm = np.sqrt(cx * cx + cy * cy + cz * cz)
        if not norm > 1e-4:
            continue
        nx, ny, nz = np.float32(cx / norm), np.float32(cy / norm), np.float32(cz / norm)
        offset = -(nx * x[a] + ny * y[a] + nz * z[a])
        on = above = below = np.int32(0)
        for i in range(len(x)):
            height = nx * x[i] + ny * y[i] + nz * z[i] + offset
            on = np.int32(on + (weights[i] if abs(height) < np.float32(_ON_PLANE_M) else 0))
            above = np.int32(above + (weights[i] if height > np.float32(_BENEATH_M) else 0))
            below = np.int32(below + (weights[i] if height < np.float32(-_BENEATH_M) else 0))
        # The sensor is above the ground. An origin on the plane is a base frame, not a sensor.
        # But a level beam draws such a plane as well, so it must have next to nothing beneath.
        through_origin = abs(offset) <= _ON_PLANE_M
        upright = above >= below if through_origin else offset > 0
        sign = 1.0 if upright else -1.0
        planes[d, 0], planes[d, 1], planes[d, 2] = sign * nx, sign * ny, sign * nz
        planes[d, 3] = sign * offset
        support[d] = on - (12.0 if through_origin else 0.7) * (below if upright else above)
    return planes, support


def _refine(sample: Floats, weights: Floats, up: Floats, height_m: float) -> Level:
    for band_m in (1.5 * _ON_PLANE_M, _ON_PLANE_M, _ON_PLANE_M):
        near = weights * np.exp(-(((sample @ up + height_m) / band_m) ** 4))
        centre = near @ sample / near.sum()
        spread = sample - centre
        normal = np.linalg.eigh((spread.T * near) @ spread)[1][:, 0]
        up = normal if normal @ up > 0 else -normal
        height_m = -float(centre @ up)
    return Level(up, height_m)
