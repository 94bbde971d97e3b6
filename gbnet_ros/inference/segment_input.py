"""A segment network's input: geometric features of each segment, and of each pair of neighbours.

This is part of the bundle format, and training uses it too. No feature depends on the heading.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gbnet_ros.inference.segments import (
    COUNT,
    FACING,
    FITTED,
    LEVEL,
    LINED,
    ROUGH,
    SMOOTH,
    STRAIGHT,
    SUMS,
    THICKNESS,
    UPRIGHT,
    VOXELS,
    WIDTH,
    Segments,
    X,
    Z,
    along,
    covariance,
    fit_plane,
)
from gbnet_ros.utils.arrays import Floats, Ints, kernel

_SHAPE, _PLACE = 19, 16
#: The shapes of a segment, its neighbourhood, its layer of its cluster and that cluster; its place.
FEATURES = 4 * _SHAPE + _PLACE
CLUSTER_SHAPES = slice(2 * _SHAPE, 4 * _SHAPE)
PAIR_FEATURES = 8
_LOGS = 7  # The first features of a shape are lengths and counts, which enter as logarithms.
_SEARCH = 80  # Neighbours are sought this many segments either way in bearing.
_MARGIN = 24  # A tile has at least this many segments on each side that serve only as context.
_FAR_M = 4.0  # Further neighbours say little about a segment.
_TALL_M = 3.0  # Above a vehicle, a metre more or less says little.


@dataclass(frozen=True)
class SegmentInput:
    """T overlapping tiles of N segments, each with its K nearest."""

    tensors: dict[str, Floats]  # as `input_shapes` lists them, after T
    segments: Ints  # [T, N], the segment in each slot
    slots: Ints  # [S]: where, of the T * N, each segment has the most context


def input_shapes(tile: int, neighbours: int) -> dict[str, tuple[int, ...]]:
    """`neighbours` holds rows of the same tile. The last two are flat, so N measures the work."""
    return {
        "points": (tile, FEATURES),
        "neighbours": (tile, neighbours),
        "pairs": (tile, neighbours * PAIR_FEATURES),
    }


def segment_input(
    segments: Segments, eye_m: float, shapes: Mapping[str, tuple[int, ...]]
) -> SegmentInput:
    """Describe one or more segments in the inputs' `shapes`, for a sensor `eye_m` up."""
    tile, neighbours = shapes["neighbours"]
    sums, spans, count = segments.sums, segments.spans, len(segments)
    centres = _centres(sums)
    nearest = _nearest(centres, neighbours)
    own, normals = _shapes(sums, centres)
    local = _shapes(_with_neighbours(sums, segments.clusters, nearest), centres)[0]
    layer_keys = segments.clusters.astype(np.int64) << 32 | segments.layers
    layers = np.unique(layer_keys, return_inverse=True)[1]
    layer_sums, cluster_sums = _group(sums, layers), _group(sums, segments.clusters)
    layer_centres, cluster_centres = map(_centres, (layer_sums, cluster_sums))
    features = np.hstack(
        [
            own,
            local,
            _shapes(layer_sums, layer_centres)[0].take(layers, axis=0),
            _shapes(cluster_sums, cluster_centres)[0].take(segments.clusters, axis=0),
            _places(
                centres, spans, segments.clusters, segments.columns, cluster_centres, float(eye_m)
            ),
        ]
    )

    tiles = 1 if count <= tile else -(-count // (tile - 2 * _MARGIN))
    homes = np.arange(count) * tiles // count
    cores = np.searchsorted(homes, np.arange(tiles + 1))
    firsts = (cores[:-1] + cores[1:] - tile) // 2
    members = (firsts[:, None] + np.arange(tile)) % count
    rows, pairs = _pairs(centres, normals, spans, segments.clusters, nearest, members)
    tensors = {"points": features.take(members, axis=0), "neighbours": rows, "pairs": pairs}
    return SegmentInput(tensors, members, homes * tile + np.arange(count) - firsts[homes])


def _centres(sums: Floats) -> Floats:
    return (sums[:, X : Z + 1] / sums[:, COUNT, None]).astype(np.float32)


def _shapes(sums: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """Return [S, _SHAPE], and the normals' outer products [S, 6]."""
    sizes, shapes, normals = _describe(sums, centres)
    shapes[:, :_LOGS] = np.log(sizes) / 2
    return shapes, normals


@kernel
def _describe(sums: Floats, centres: Floats) -> tuple[Floats, Floats, Floats]:
    sizes = np.empty((len(sums), _LOGS), np.float32)
    shapes, normals = (
        np.empty((len(sums), _SHAPE), np.float32),
        np.empty((len(sums), 6), np.float32),
    )
    for s in range(len(sums)):
        spread = covariance(sums, s)
        thickness, width, normal = fit_plane(spread)
        xx, xy, _, yy, _, zz = spread
        middle, gap = (xx + yy) / 2, np.sqrt((xx - yy) ** 2 / 4 + xy * xy)
        x, y = centres[s, 0], centres[s, 1]
        per_m2, per_voxel = 1 / (x * x + y * y + 1e-6), 1 / max(sums[s, FITTED], 1.0)
        # Each length is in units of its usual size, and has a floor under which it is only noise.
        sizes[s, 0], sizes[s, 1] = thickness / 0.05 + 0.1, width / 0.2 + 0.05
        sizes[s, 2] = np.sqrt(middle + gap) / 0.3 + 0.05
        sizes[s, 3] = np.sqrt(max(middle - gap, 0.0)) / 0.1 + 0.1
        sizes[s, 4] = np.sqrt(zz) / 0.3 + 0.05
        sizes[s, 5], sizes[s, 6] = sums[s, VOXELS] / 10, sums[s, COUNT] / sums[s, VOXELS] / 3
        shapes[s, 7], shapes[s, 8] = np.sqrt(max(normal[5], 0.0)), along(normal, x, y, 0.0) * per_m2
        shapes[s, 9] = sums[s, FITTED] / sums[s, VOXELS]
        shapes[s, 10] = sums[s, THICKNESS] * per_voxel / 0.03
        shapes[s, 11] = sums[s, WIDTH] * per_voxel / 0.06
        shapes[s, 12], shapes[s, 13] = sums[s, SMOOTH] * per_voxel, sums[s, UPRIGHT] * per_voxel
        shapes[s, 14], shapes[s, 15] = sums[s, LEVEL] * per_voxel, sums[s, FACING] * per_voxel
        per_point = 1 / max(sums[s, LINED], 1.0)
        shapes[s, 16] = sums[s, LINED] / sums[s, COUNT]
        shapes[s, 17] = np.sqrt(sums[s, ROUGH] * per_point / 0.02)
        shapes[s, 18] = 2 * sums[s, STRAIGHT] * per_point
        for k in range(6):
            normals[s, k] = normal[k]
    return sizes, shapes, normals


@kernel
def _group(sums: Floats, groups: Ints) -> Floats:
    totals = np.zeros((groups.max() + 1, SUMS))
    for s in range(len(sums)):
        for k in range(SUMS):
            totals[np.uint32(groups[s]), k] += sums[s, k]
    return totals


@kernel
def _with_neighbours(sums: Floats, clusters: Ints, nearest: Ints) -> Floats:
    """Add to each segment's sums those of its neighbours in the same cluster."""
    totals = sums.copy()
    for s in range(len(sums)):
        for other in nearest[s]:
            if other != s and clusters[other] == clusters[s]:
                for k in range(SUMS):
                    totals[s, k] += sums[other, k]
    return totals


@kernel
def _nearest(centres: Floats, count: int) -> Ints:
    """Return [S, count]: each segment's nearest others, or itself where too few are near."""
    total = len(centres)
    behind, ahead = min(_SEARCH, (total - 1) // 2), min(_SEARCH, total // 2)
    ring = (np.arange(total + behind + ahead) - behind) % total
    x, y, z = centres[:, 0][ring], centres[:, 1][ring], centres[:, 2][ring]
    # A key is a squared distance with a place in its low bits, so a minimum finds both at once.
    gaps = np.empty(behind + ahead + 1, np.float32)
    keys, places = gaps.view(np.uint32), np.arange(len(gaps)).astype(np.uint32)
    far = np.full(1, _FAR_M**2, np.float32).view(np.uint32)[0]
    nearest = np.empty((total, count), np.uint32)
    for s in range(total):
        xs, ys, zs, px, py, pz = x[s:], y[s:], z[s:], x[s + behind], y[s + behind], z[s + behind]
        for j in range(len(gaps)):
            gaps[j] = (xs[j] - px) ** 2 + (ys[j] - py) ** 2 + (zs[j] - pz) ** 2
        gaps[behind] = np.inf
        for j in range(len(keys)):
            keys[j] = keys[j] & np.uint32(0xFFFFFF00) | places[j]
        passed = np.uint32(0)
        for slot in range(count):
            step = np.uint32(0xFFFFFFFF)
            for j in range(len(keys)):  # Keys that were passed wrap round to large steps.
                step = min(step, np.uint32(keys[j] - passed))
            key = np.int64(passed) + np.int64(step)
            nearest[s, slot] = ring[s + (key & 0xFF)] if key < far else s
            passed = np.uint32(min(key + 1, np.int64(far)))
    return nearest


@kernel
def _places(
    centres: Floats, spans: Floats, clusters: Ints, columns: Ints, middles: Floats, eye_m: float
) -> Floats:
    """Return [S, _PLACE]: where each segment lies, in its cluster, its column and the view."""
    ranges = np.sqrt(centres[:, 0] ** 2 + centres[:, 1] ** 2) + np.float32(1)
    slopes = (centres[:, 2] + (spans[:, 1] - spans[:, 0]) / 2 - eye_m) / ranges
    cluster = np.empty((len(middles), 4), np.float32)  # lowest, highest, steepest and widest
    cluster[:, 0], cluster[:, 1:] = np.inf, -np.inf
    column = np.empty((columns.max() + 1, 3), np.float32)  # lowest, highest, and how many
    column[:, 0], column[:, 1], column[:, 2] = np.inf, -np.inf, 0
    offsets = np.empty(len(centres), np.float32)
    for s in range(len(centres)):
        c, k = clusters[s], columns[s]
        x, y = centres[s, 0] - middles[c, 0], centres[s, 1] - middles[c, 1]
        offsets[s] = np.sqrt(x * x + y * y)
        cluster[c, 0], cluster[c, 1] = (
            min(cluster[c, 0], spans[s, 0]),
            max(cluster[c, 1], spans[s, 1]),
        )
        cluster[c, 2], cluster[c, 3] = max(cluster[c, 2], slopes[s]), max(cluster[c, 3], offsets[s])
        column[k, 0], column[k, 1] = min(column[k, 0], spans[s, 0]), max(column[k, 1], spans[s, 1])
        column[k, 2] += 1
    top_beam = slopes.max()  # What reaches it may be taller than it looks.
    places = np.empty((len(centres), _PLACE), np.float32)
    for s in range(len(centres)):
        c, k, low, high = clusters[s], columns[s], spans[s, 0], spans[s, 1]
        lengths = (
            *(low, high, cluster[c, 0], cluster[c, 1], column[k, 0], column[k, 1]),
            *(cluster[c, 1] - high, column[k, 1] - high, offsets[s], cluster[c, 3]),
            np.float32((top_beam - slopes[s]) * ranges[s]),
            np.float32((top_beam - cluster[c, 2]) * ranges[s]),
            *(column[k, 2], high - low, np.float32(eye_m)),
        )
        for n in range(len(lengths)):
            places[s, n] = _TALL_M * lengths[n] / (_TALL_M + abs(lengths[n]))
        places[s, _PLACE - 1] = np.sqrt(ranges[s]) / 3
    return places


@kernel
def _pairs(
    centres: Floats, normals: Floats, spans: Floats, clusters: Ints, nearest: Ints, members: Ints
) -> tuple[Floats, Floats]:
    """Return the tiles' `neighbours` and `pairs`. One outside its tile is the segment itself."""
    (tiles, tile), count = members.shape, nearest.shape[1]
    rows = np.empty((tiles, tile, count), np.float32)
    pairs = np.empty((tiles, tile, count, PAIR_FEATURES), np.float32)
    for t in range(tiles):
        for n in range(tile):
            s = np.uint32(members[t, n])
            for k in range(count):
                other = nearest[s, k]
                row = np.int64(other) - members[t, 0]
                row += len(centres) if row < 0 else 0
                other, rows[t, n, k] = (other, row) if row < tile else (s, n)
                x, y = centres[other, 0] - centres[s, 0], centres[other, 1] - centres[s, 1]
                z = centres[other, 2] - centres[s, 2]
                outer = (x * x, (x + x) * y, (x + x) * z, y * y, (y + y) * z, z * z)
                ours = theirs = alike = np.float32(0)
                for m in range(6):
                    ours += normals[s, m] * outer[m]
                    theirs += normals[other, m] * outer[m]
                    product = normals[s, m] * normals[other, m]
                    alike += product if m in (0, 3, 5) else product + product
                pairs[t, n, k, 0], pairs[t, n, k, 1] = z, np.sqrt(x * x + y * y)
                pairs[t, n, k, 2], pairs[t, n, k, 3] = np.sqrt(abs(ours)), np.sqrt(abs(theirs))
                pairs[t, n, k, 4], pairs[t, n, k, 5] = alike, clusters[other] == clusters[s]
                pairs[t, n, k, 6] = max(
                    spans[other, 0] - spans[s, 1], spans[s, 0] - spans[other, 1]
                )
                pairs[t, n, k, 7] = other == s
    return rows, pairs.reshape(tiles, tile, -1)
