"""The planes in a LiDAR cloud, by sequential RANSAC on a small, even sample.

A plane is a unit normal and an offset, such that
`normal @ point + offset` is a point's height; the normal faces the origin.
"""

import numpy as np

from gbnet_ros.preprocess.plane_sample import crosses, is_crossed
from gbnet_ros.utils.arrays import Floats, Ints, kernel

Count = int | np.int64  # Numba would compile a function again for each constant that is an `int`.
Vector = Floats | tuple[float, float, float]
#: A point is on a plane within this much, plus this much a metre: range noise, and uneven ground.
BAND_M, BAND_PER_M = 0.035, 0.004
_ROUNDS = 9
_TRIES = 48
_SCORED = 384  # of the points not yet explained
_MIN_POINTS = 4
_STEEPEST, _LOWEST = 100, 30  # points, among which a small floor is sought
_WALL_COSINE = 0.35
_BASE_M = 0.15  # A plane this near the origin is a base frame's ground, or the trace of a beam.
_FITTED = 128  # points for a candidate; the winner gets all of its own
_DRAWS = np.random.RandomState(0).random_sample(4096)
#: A fit gives half the weight to ground this far from the sensor's foot.
_NEAR_M = 7.0
#: A wall fixes a tilt as firmly as ground whose variance is this, in m2; the sensor's axis, less.
_WALL_M2, _AXIS_M2 = 0.15, 0.001
#: Tukey's kernel narrows, in bands, so that a plane which bridges two levels settles on one.
_SLACKS = np.array([2.2, 1.4, 1.0], np.float32)
_CROSSED_WEIGHT = 0.15  # of a point at the foot of a wall
SQUARE_SINE = 0.1  # Planes within 6 degrees of it are upright, or parallel.


@kernel
def heights_over(sample: Floats, plane: Floats) -> Floats:
    a, b, c = np.float32(plane[0]), np.float32(plane[1]), np.float32(plane[2])
    heights, offset = np.empty(sample.shape[1], np.float32), np.float32(plane[3])
    for i in range(len(heights)):
        heights[i] = a * sample[0, i] + b * sample[1, i] + c * sample[2, i] + offset
    return heights


@kernel
def band(range_m: np.float32) -> np.float32:
    return np.float32(BAND_M) + np.float32(BAND_PER_M) * range_m


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def find_planes(sample: Floats) -> tuple[Floats, Ints]:
    """Return the largest planes [K, 5], each with its share of the sample, and each point's or -1.

    A plane's points are taken away before the next is sought, so a sparse floor shows once the
    walls are gone.
    """
    planes, owners = np.zeros((_ROUNDS, 5)), np.full(sample.shape[1], -1)
    rest, rows, found = sample.copy(), np.arange(sample.shape[1]), 0
    for turn in range(_ROUNDS):
        plane, score = _ransac(rest, turn)
        if score < _MIN_POINTS:
            break
        plane = fit_plane(rest, plane, planes[:0], plane, _SLACKS[1:], np.int64(_FITTED))
        heights, is_across, left = heights_over(rest, plane), crosses(rest, plane), 0
        flat = 0
        for i in range(len(rows)):
            is_on = abs(heights[i]) < 1.3 * band(rest[3, i])
            owners[rows[i]] = found if is_on else -1
            rows[left] = rows[i]
            left, flat = left + (not is_on), flat + (is_on and not is_across[i])
        for k in range(4):
            planes[found, k] = plane[k] if plane[3] > 0 else -plane[k]
        planes[found, 4] = flat / sample.shape[1]
        rows, found = rows[:left], found + 1
        rest = columns(sample, rows)
    return planes[:found], owners


@kernel
def columns(sample: Floats, rows: Ints) -> Floats:
    some = np.empty((len(sample), len(rows)), np.float32)
    for axis in range(len(sample)):
        for i in range(len(rows)):
            some[axis, i] = sample[axis, np.uint32(rows[i])]
    return some


@kernel
def lowest_plane(sample: Floats, lowness: Floats, count: Count) -> Floats:
    """Return the best plane through about the `count` points with the most `lowness`."""
    low, high = np.float32(1e3), np.float32(-1e3)
    for value in lowness:
        low, high = min(low, value), max(high, value)
    for _ in range(10):
        middle, above = np.float32(low + high) / np.float32(2), np.int32(0)
        for value in lowness:
            above = np.int32(above + (value >= middle))
        low, high = (middle, high) if above >= count else (low, middle)
    rows, found = np.empty(len(lowness), np.int64), 0
    for i in range(len(lowness)):
        rows[found] = i
        found += lowness[i] >= low
    return _ransac(columns(sample, rows[:found]), found)[0]


@kernel
def _ransac(sample: Floats, turn: int) -> tuple[Floats, np.int32]:
    """Return the plane on which most points lie flat. A mere slice cuts across their surfaces.

    Each try starts from any point, and adds two that lie near it.
    """
    x, y, z, count = sample[0], sample[1], sample[2], sample.shape[1]
    best, best_score, draw = np.zeros(4), np.int32(0), turn * 397
    best[2] = 1
    edges = np.zeros((2, 3), np.float32)
    for attempt in range(_TRIES if count >= 3 else 0):
        draw += 1
        a = int(_DRAWS[draw & 4095] * count)
        for side in range(2):
            shortest = np.inf
            for _ in range(1 + 3 * (attempt % 3)):
                draw += 1
                b = int(_DRAWS[draw & 4095] * count)
                ex, ey, ez = x[b] - x[a], y[b] - y[a], z[b] - z[a]
                if 0 < ex * ex + ey * ey + ez * ez < shortest:
                    shortest = ex * ex + ey * ey + ez * ez
                    edges[side, 0], edges[side, 1], edges[side, 2] = ex, ey, ez
        nx = edges[0, 1] * edges[1, 2] - edges[0, 2] * edges[1, 1]
        ny = edges[0, 2] * edges[1, 0] - edges[0, 0] * edges[1, 2]
        nz = edges[0, 0] * edges[1, 1] - edges[0, 1] * edges[1, 0]
        norm = np.sqrt(nx * nx + ny * ny + nz * nz)
        if not norm > 1e-4:
            continue
        nx, ny, nz = nx / norm, ny / norm, nz / norm
        offset = -(nx * x[a] + ny * y[a] + nz * z[a])
        score = np.int32(0)
        for i in range(min(count, _SCORED)):
            is_on = abs(nx * x[i] + ny * y[i] + nz * z[i] + offset) < band(sample[3, i])
            score = np.int32(score + (is_on & ~is_crossed(sample, i, nx, ny, nz)))
        # A level beam draws a plane through the sensor, whatever it meets.
        score = np.int32(score // 2) if abs(offset) < 2 * BAND_M else score
        if score > best_score:
            best_score, best[0], best[1], best[2], best[3] = score, nx, ny, nz, offset
    return best, best_score


@kernel
def axes_of(normal: Floats) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
    """Return two unit vectors in a plane (Duff et al. 2017)."""
    x, y, z = normal[0], normal[1], normal[2]
    sign = 1.0 if z >= 0 else -1.0
    a = -1 / (sign + z)
    return (1 + sign * x * x * a, sign * x * y * a, -sign * x), (x * y * a, sign + y * y * a, -y)


@kernel
def fit_plane(
    sample: Floats, start: Floats, walls: Floats, axis: Floats, slacks: Floats, most: Count
) -> Floats:
    """Refine a plane by reweighted least squares on at `most` so many points; near ones count most.

    Each step takes the points within one of `slacks`, in bands. Where they leave a tilt open, as
    one arc of a floor does, `walls` and then `axis` fix it.
    """
    plane = _scaled(start, 1.0)
    rows = np.empty(sample.shape[1] + 1, np.uint32)
    is_across, wall_m2 = crosses(sample, plane), 0.0
    for range_m in sample[3, :16]:  # In a close view, a leg or a carton passes for a wall.
        wall_m2 += _WALL_M2 / 16 * min(1.0, range_m / 3) ** 2
    for slack in slacks:
        heights, count = heights_over(sample, plane), 0
        for i in range(len(heights)):
            heights[i] /= slack * band(sample[3, i])
        for i in range(len(heights)):
            rows[np.uint32(count)] = i
            count += abs(heights[i]) < 1
            if count == most:
                break
        e, f = axes_of(plane)
        total = su = sv = sh = uu = uv = vv = uh = vh = 0.0
        for i in rows[:count]:
            x, y, z = sample[0, i], sample[1, i], sample[2, i]
            u, v = e[0] * x + e[1] * y + e[2] * z, f[0] * x + f[1] * y + f[2] * z
            h = heights[i] * slack * band(sample[3, i])
            w = (1 - heights[i] ** 2) ** 2 / (_NEAR_M**2 + u * u + v * v)
            w *= _CROSSED_WEIGHT if is_across[i] else 1.0
            total, su, sv, sh = total + w, su + w * u, sv + w * v, sh + w * h
            uu, uv, vv = uu + w * u * u, uv + w * u * v, vv + w * v * v
            uh, vh = uh + w * u * h, vh + w * v * h
        if not total > 0:
            break
        su, sv, sh = su / total, sv / total, sh / total
        uu, uv, vv = uu / total - su * su, uv / total - su * sv, vv / total - sv * sv
        uh, vh = uh / total - su * sh, vh / total - sv * sh
        for wall in walls:
            cosine = dot(wall, plane)
            if abs(cosine) < 1.3 * SQUARE_SINE:
                u, v, w = dot(wall, e), dot(wall, f), wall_m2 * min(1.0, 10 * wall[4])
                uu, uv, vv = uu + w * u * u, uv + w * u * v, vv + w * v * v
                uh, vh = uh + w * u * cosine, vh + w * v * cosine
        pull = _AXIS_M2 * dot(axis, plane) ** 41
        uu, vv = uu + _AXIS_M2, vv + _AXIS_M2
        uh, vh = uh - pull * dot(axis, e), vh - pull * dot(axis, f)
        # Heights rise by these slopes along the two axes.
        a, b = (uh * vv - vh * uv) / (uu * vv - uv * uv), (vh * uu - uh * uv) / (uu * vv - uv * uv)
        norm = np.sqrt(1 + a * a + b * b)
        for k in range(3):
            plane[k] = (plane[k] - a * e[k] - b * f[k]) / norm
        plane[3] = (plane[3] - sh + a * su + b * sv) / norm
    return plane


@kernel
def square_up(planes: Floats, axis: Floats) -> Floats:
    """Return a plane through the origin, near `axis`, to which most `planes` are square."""
    best: Floats = np.zeros(4)
    up: Floats = np.zeros(4)
    best_merit = 0.0
    best[0], best[1], best[2] = axis[0], axis[1], axis[2]
    for first in range(len(planes)):
        for second in range(first + 2):
            a, b = planes[first], planes[min(second, first)]
            for k in range(3):
                if second < first:  # where two walls meet
                    up[k] = a[(k + 1) % 3] * b[(k + 2) % 3] - a[(k + 2) % 3] * b[(k + 1) % 3]
                else:  # a floor or ceiling's normal, or the axis laid into one wall
                    up[k] = a[k] if second == first else axis[k] - dot(a, axis) * a[k]
            norm = np.sqrt(dot(up, up))
            if norm < 0.5 or abs(dot(up, axis)) < 0.75 * norm:
                continue
            up = _scaled(up, 1 / norm if dot(up, axis) > 0 else -1 / norm)
            merit = 0.0
            for plane in planes:
                cosine = dot(plane, up) ** 2
                # One that passes through the sensor may be a beam's.
                merit += (plane[3] > _BASE_M) * plane[4] / (1 + min(cosine, 1 - cosine) / 0.03**2)
            merit = (merit - 0.08) * dot(up, axis) ** 2 - 0.15 * np.sqrt(1.001 - dot(up, axis) ** 2)
            if merit > best_merit:
                best, best_merit = _scaled(up, 1.0), merit
    return best


@kernel
def propose_ground(
    sample: Floats, planes: Floats, owners: Ints, axis: Floats, hints: Floats
) -> Floats:
    """Return distinct planes [C, 4] that could carry the sensor, each fitted near its foot.

    They start from the `hints`, the largest planes, and small ones among the lowest points and
    the steepest rays, both ways up.
    """
    up, rows, count = square_up(planes, axis), np.empty(len(owners), np.int64), 0
    for i, k in enumerate(owners):
        rows[count] = i
        count += k < 0 or abs(dot(planes[k], up)) > _WALL_COSINE or planes[k, 3] < _BASE_M
    rest = columns(sample, rows[:count])
    starts = [_scaled(hints[k], 1.0) for k in range(len(hints))]
    for k in range(len(planes)):
        starts.append(_scaled(planes[k], 1.0))
    for sign in (1.0, -1.0):
        level = _scaled(up, sign)
        depths = heights_over(rest, _scaled(up, -sign))
        dips = np.empty_like(depths)
        for i in range(count):
            dips[i], level[3] = depths[i] / rest[3, i], max(level[3], depths[i] - BAND_M)
        starts.append(lowest_plane(rest, dips, np.int64(_STEEPEST)))
        starts.append(lowest_plane(rest, depths, np.int64(_LOWEST)))
        starts.append(level)
    found, count = np.empty((2 * len(starts), 4)), 0
    for start in starts:
        if _is_among(start, found[:count]):
            continue
        plane = fit_plane(sample, start, planes, axis, _SLACKS, np.int64(_FITTED))
        plane = _scaled(plane, 1.0 if plane[3] > 0 else -1.0)
        if not _is_among(plane, found[:count]) and _is_plausible(sample, plane):
            for k in range(4):
                found[count, k], found[count + 1, k] = plane[k], -plane[k]
            # An origin on the plane is a robot's base, and tells neither side from the other.
            count += 2 if plane[3] < _BASE_M else 1
    return found[:count]


@kernel
def _scaled(plane: Floats, factor: float) -> Floats:
    """Return `factor * plane[:4]`, which Numba would take seconds to compile wherever it stood."""
    copy = np.empty(4)
    for k in range(4):
        copy[k] = factor * plane[k]
    return copy


@kernel
def _is_plausible(sample: Floats, plane: Floats) -> bool:
    """Spare the ranker planes that hold next to nothing, while much lies on either side."""
    heights, is_across = heights_over(sample, plane), crosses(sample, plane)
    on = above = below = np.int32(0)
    for i in range(len(heights)):
        on = np.int32(on + ((abs(heights[i]) < band(sample[3, i])) & ~is_across[i]))
        above = np.int32(above + (heights[i] > np.float32(0.3)))
        below = np.int32(below + (heights[i] < np.float32(-0.3)))
    return bool(on > 0 and min(above, below) < 6 * on + len(heights) // 12)


@kernel
def _is_among(plane: Floats, others: Floats) -> bool:
    for other in others:  # noqa: SIM110 (Numba takes no generator)
        if dot(plane, other) > 0.9999 and abs(plane[3] - other[3]) < 0.03:
            return True
    return False
