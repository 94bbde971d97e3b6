"""What a cloud says for and against a plane being the ground that carries the sensor."""

import numpy as np

from gbnet_ros.geometry.polar import sector
from gbnet_ros.preprocess.plane_sample import COMPANY, crosses
from gbnet_ros.preprocess.planes import SQUARE_SINE, axes_of, band, dot, heights_over
from gbnet_ros.utils.arrays import Floats, Ints, kernel

#: Bin edges of the height above a plane, in metres. The plane's band adds two more.
_EDGES_M = np.array([-1.0, -0.35, -0.15, 0.15, 0.35, 0.8, 1.4, 1.95, 2.6, 4.0], np.float32)
_ON, _BINS = 4, len(_EDGES_M) + 3
#: A point is on an outer wall, on a plane parallel to the one in question, on some other surface
#: that lies along it or cuts across it, or alone.
_WALL, _PARALLEL, _THING, _ACROSS, _ALONE = range(5)
_KINDS = 5
_SKIN_M = 0.12  # Points this near an outer plane belong to it.
#: Rays are binned by where they would meet the plane, in multiples of the steepest ray's reach.
_REACHES = np.array([1.15, 1.5, 2.2, 4.0], np.float32)
_RAY_BINS = 4 * (len(_REACHES) + 1) + 1  # the last for rays that point away
_MEASURED = 200  # of a plane's points give its extent
_SECTORS = 16
_SCALARS = 25
FEATURES = _KINDS * _BINS + _RAY_BINS + _SCALARS


@kernel
def describe_planes(
    sample: Floats, planes: Floats, owners: Ints, axis: Floats, candidates: Floats
) -> Floats:
    """Return [C, FEATURES] for `candidates`, given the cloud's largest `planes` and their points.

    Three groups: the counts of points by height and kind; of rays, by steepness and by whether
    they end beyond, on or before the plane; and the plane's extent, tilt and angle to the walls.
    """
    features = np.zeros((len(candidates), FEATURES), np.float32)
    is_outer = np.zeros(len(planes), np.bool_)
    owners = owners.copy()
    for k in range(len(planes) - 1, -1, -1):
        heights = heights_over(sample, planes[k])
        behind = 0
        for height in heights:
            behind += height < np.float32(-0.25)
        is_outer[k] = planes[k, 4] > 0.015 and behind < 0.04 * len(heights)
        for i in range(len(heights) * is_outer[k]):
            if heights[i] < _SKIN_M and not (
                owners[i] >= 0 and planes[owners[i], 4] > planes[k, 4]
            ):
                owners[i] = k
    mean_m = far = near = 0.0
    for range_m in sample[3]:
        mean_m, far, near = mean_m + range_m, far + (range_m > 20), near + (range_m < 3)
    mean_m, far, near = mean_m / len(owners), far / len(owners), near / len(owners)
    kinds = np.full(len(planes) + 1, _THING)
    for c, plane in enumerate(candidates):
        square = askew = 0.0
        for k in range(len(planes)):
            cosine = abs(dot(plane, planes[k]))
            is_wall = is_outer[k] and cosine < 0.5
            kinds[k] = _PARALLEL if cosine > 0.985 else _WALL if is_wall else _THING
            square += planes[k, 4] * (cosine < SQUARE_SINE / 3)
            askew += planes[k, 4] * (SQUARE_SINE < cosine < 0.985)
        counts, scalars = features[c, :-_SCALARS], features[c, -_SCALARS:]
        _count(sample, plane, kinds, owners, counts, scalars[9:])
        cosine = dot(plane, axis)
        scalars[0], scalars[1], scalars[2] = np.log(mean_m), far, near
        scalars[3], scalars[4] = np.sqrt(square), np.sqrt(askew)
        scalars[5], scalars[6] = cosine, abs(cosine)
        scalars[7] = np.log(0.02 + np.sqrt(max(1 - cosine * cosine, 0.0)))
        scalars[8] = np.log(max(plane[3], 0.0) + 0.1)
    return features


@kernel
def _count(
    sample: Floats, plane: Floats, kinds: Ints, owners: Ints, counts: Floats, extent: Floats
) -> None:
    """Fill in the `counts`, and the measures of the plane's `extent`."""
    heights, offset = heights_over(sample, plane), np.float32(plane[3])
    bins, dips = np.empty(len(heights), np.int32), np.empty(len(heights), np.float32)
    for i in range(len(heights)):
        height, width = heights[i], min(band(sample[3, i]), np.float32(0.14))
        number = np.int32((height > -width) + (height > width))
        for edge in range(len(_EDGES_M)):
            number = np.int32(number + (height > _EDGES_M[edge]))
        bins[i], dips[i] = number, (offset - height) / sample[3, i]
    steepest = second = np.float32(0.01)
    for i in range(len(heights)):
        # The robot's own body, which is close and clear of the ground, does not count.
        if dips[i] > second and (bins[i] <= _ON + 1 or sample[3, i] > offset):
            steepest, second = max(dips[i], steepest), min(dips[i], steepest)

    is_across, surfaces = crosses(sample, plane), np.empty(len(heights), np.int32)
    for i in range(len(heights)):
        surfaces[i] = kinds[owners[i]]
    points, rays, sides = np.empty_like(bins), np.empty_like(bins), np.empty_like(bins)
    for i in range(len(heights)):
        kind, number = surfaces[i], bins[i]
        loose = _ALONE if sample[COMPANY, i] < 3 else _ACROSS if is_across[i] else _THING
        kind = _ACROSS if (number == _ON) & is_across[i] else loose if kind == _THING else kind
        ending = 0 if number < _ON - 1 else 1 if number <= _ON + 1 else 2 + (kind == _PARALLEL)
        for edge in range(len(_REACHES)):
            ending += 4 * (dips[i] * _REACHES[edge] < second)
        points[i] = kind * _BINS + number
        rays[i] = _KINDS * _BINS + (ending if dips[i] > 0 else _RAY_BINS - 1)
        is_on = (number == _ON) & (kind != _WALL) & (kind != _ACROSS)
        sides[i] = 0 if is_on else 1 if number < _ON - 1 else 2 if kind == _PARALLEL else 3
    tally = np.zeros(len(counts), np.int32)
    for i in range(len(heights)):
        tally[np.uint32(points[i])] += 1
        tally[np.uint32(rays[i])] += 1
    unit = np.float32(1000 / max(len(heights), 300))
    for k in range(len(counts)):
        counts[k] = np.log(np.float32(1) + unit * np.float32(tally[k])) if tally[k] else 0
    _measure(sample, plane, heights, dips, sides, second, extent)


@kernel
def _measure(
    sample: Floats,
    plane: Floats,
    heights: Floats,
    dips: Floats,
    sides: Ints,
    steepest: np.float32,
    extent: Floats,
) -> None:
    """Measure the plane's points, of side 0, against those beyond (1) and on its parallels (2)."""
    e, f = axes_of(plane)
    us, vs = heights_over(sample, np.array((*e, 0.0))), heights_over(sample, np.array((*f, 0.0)))
    cells = np.empty(len(us), np.int32)
    for i in range(len(us)):
        cells[i] = sides[i] * _SECTORS + sector(us[i], vs[i], _SECTORS)
    nearest = np.full(4 * _SECTORS, np.float32(-1))  # the dip of each sector's steepest ray
    rows, found = np.empty(len(us) + 1, np.uint32), np.uint32(0)
    for i in range(len(us)):
        nearest[np.uint32(cells[i])] = max(nearest[np.uint32(cells[i])], dips[i])
        rows[found] = i
        found = np.uint32(found + (sides[i] == 0))
    su = sv = uu = uv = vv = rough = far = 0.0
    near, count = 100.0, max(min(int(found), _MEASURED), 1)
    for i in rows[: min(int(found), _MEASURED)]:
        u, v = us[i], vs[i]
        su, sv, rough = su + u, sv + v, rough + abs(heights[i])
        uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
        near, far = min(near, u * u + v * v), max(far, u * u + v * v)
    su, sv = su / count, sv / count
    uu, uv, vv = uu / count - su * su, uv / count - su * sv, vv / count - sv * sv
    mean, gap = (uu + vv) / 2, np.hypot((uu - vv) / 2, uv)
    _inside(us, vs, heights, plane[3], sides, (su, sv, uu + 0.02, uv, vv + 0.02), extent[12:])
    held = holed = missed = 0
    first = 0.01
    for k in range(_SECTORS):
        on, beyond = nearest[k], nearest[_SECTORS + k]
        held, holed = held + (on > beyond), holed + (beyond > on > -1)
        missed, first = missed + (beyond > on == -1), max(first, on)
    extent[0], extent[1], extent[2] = near + 0.1, far + 0.1, su * su + sv * sv + 0.1
    extent[3], extent[4] = mean + gap + 0.01, max(mean - gap, 0.0) + 0.01
    extent[5], extent[6], extent[7] = rough / count + 0.005, first, steepest
    for k in range(8):
        extent[k] = np.log(extent[k])
    extent[8] = min(first / float(steepest), 1.2)
    extent[9], extent[10], extent[11] = np.sqrt(held), np.sqrt(holed), np.sqrt(missed)


@kernel
def _inside(
    us: Floats,
    vs: Floats,
    heights: Floats,
    offset: float,
    sides: Ints,
    ellipse: tuple[float, float, float, float, float],
    result: Floats,
) -> None:
    """Count the rays that meet the plane within its points' ellipse, by side; and place the foot.

    The road under a sensor is whole. The fields on either side of it have the road in their midst.
    """
    su, sv, uu, uv, vv = ellipse
    scale = 1 / (uu * vv - uv * uv)
    a, b, c = np.float32(vv * scale), np.float32(-2 * uv * scale), np.float32(uu * scale)
    on = beyond = over = np.int32(0)
    for i in range(len(us)):
        stretch = np.float32(offset) / (np.float32(offset) - heights[i])
        u, v = us[i] * stretch - np.float32(su), vs[i] * stretch - np.float32(sv)
        side = sides[i] if (stretch > 0) & (a * u * u + b * u * v + c * v * v < 2) else 3
        on, beyond = np.int32(on + (side == 0)), np.int32(beyond + (side == 1))
        over = np.int32(over + (side == 2))
    result[0], result[1] = np.sqrt(beyond / (on + beyond + 1)), np.sqrt(over / (on + over + 1))
    result[2] = np.log(1 + on)
    result[3] = np.log(0.3 + a * su * su + b * su * sv + c * sv * sv)
