"""A dense cloud as voxels with normals, which look alike at any resolution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbnet_ros.geometry.clusters import root
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

_WIDENING_M = 2.0  # the range at which a voxel's face has doubled
_BITS = 21
_HALF = 1 << (_BITS - 1)
# Sums are in integers, so that they do not depend on the order of the points.
_STEPS_PER_M = 2.0**20
_MIN_NEIGHBOURS = 3  # for a normal
_MIN_SOLID = 0.7  # with a smaller share of normals, the voxels are too fine for the cloud
_WIDENINGS = (1, 1.6, 2.5, 4)


@dataclass(frozen=True)
class Surfaces:
    points: Floats  # [V, 3], the mean of each voxel's points
    normals: Floats  # [V, 3], facing the origin; zero for a stray voxel
    owners: Ints  # [N], the voxel of each point
    links: Ints  # [L, 2]: the pairs of voxels that touch
    cell_m: float  # their width at the sensor

    @cached_property
    def solid(self) -> Mask:
        """Which voxels have enough neighbours to be a surface."""
        return np.asarray(np.einsum("vk,vk->v", self.normals, self.normals) > 0)

    def links_among(self, chosen: Mask) -> Ints:
        return _among(self.links, chosen)

    def only(self, chosen: Mask) -> "Surfaces":
        """Return the chosen voxels, numbered afresh, with no owners."""
        points, normals = (values.compress(chosen, 0) for values in (self.points, self.normals))
        links = (np.cumsum(chosen, dtype=np.int32) - 1).take(self.links_among(chosen))
        return Surfaces(points, normals, self.owners[:0], links, self.cell_m)


def components(links: Ints, chosen: Mask, min_size: int) -> Ints:
    """Number the connected groups of the `chosen` voxels; others, and small groups, get -1."""
    roots = _roots(links, len(chosen))
    kept = np.bincount(roots[chosen], minlength=len(chosen)) >= min_size
    return np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)[roots]


def dense_surfaces(points: Floats, cell_m: float) -> Surfaces:
    """Do as `find_surfaces`, with wider voxels if the cloud is too sparse to fill these."""
    for widening in _WIDENINGS:
        surfaces = find_surfaces(points, cell_m * widening)
        if surfaces.solid.sum() >= _MIN_SOLID * len(surfaces.points):
            break
    return surfaces


def find_surfaces(points: Floats, cell_m: float) -> Surfaces:
    """Take finite float32 points [N, 3] about the sensor. Voxels grow with range, as noise does."""
    keys, owners = _number(_keys(points, cell_m))
    order = _order(keys)
    means, links = _means(points, owners, order), _link(keys.take(order))
    return Surfaces(means, _normals(means, links), owners, links, cell_m)


@kernel
def _among(links: Ints, chosen: Mask) -> Ints:
    kept, count = np.empty_like(links), 0
    for link in range(len(links)):
        a, b = links[link, 0], links[link, 1]
        kept[count, 0], kept[count, 1] = a, b
        count += chosen[np.uint32(a)] & chosen[np.uint32(b)]
    return kept[:count]


@kernel
def _roots(links: Ints, count: int) -> Ints:
    parent = np.arange(count, dtype=np.int32)
    for link in range(len(links)):
        a, b = parent[np.uint32(links[link, 0])], parent[np.uint32(links[link, 1])]
        if a != b:
            a, b = root(parent, a), root(parent, b)
            lower = parent[links[link, 0]] = parent[links[link, 1]] = min(a, b)
            parent[max(a, b)] = lower
    for node in range(count):
        parent[node] = parent[parent[node]]
    return parent


@kernel
def _keys(points: Floats, cell_m: float) -> Ints:
    flat, keys = points.ravel(), np.empty(len(points), np.int64)
    for i in range(len(points)):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        growth = np.float32(1) + np.sqrt(x * x + y * y + z * z) / np.float32(_WIDENING_M)
        scale = np.float32(1) / (np.float32(cell_m) * np.sqrt(growth))
        u, v, w = np.floor(x * scale), np.floor(y * scale), np.floor(z * scale)
        keys[i] = (
            np.int64(np.int32(u) + _HALF) << 2 * _BITS
            | np.int64(np.int32(v) + _HALF) << _BITS
            | np.int64(np.int32(w) + _HALF)
        )
    return keys


@kernel
def _number(keys: Ints) -> tuple[Ints, Ints]:
    """Return each voxel's key, and the voxel of each point."""
    bits = int(np.log2(len(keys) + 1)) + 2
    table = np.zeros(1 << bits, np.uint32)  # 0: empty
    found, owners = np.empty(len(keys) + 1, np.int64), np.empty(len(keys), np.int32)
    count, last, voxel = 0, -1, np.uint32(0)
    for i in range(len(keys)):
        if keys[i] != last:  # Neighbouring pixels mostly share a voxel.
            last = keys[i]
            slot = np.uint64(last) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)
            while table[slot] and found[table[slot]] != last:
                slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
            if not table[slot]:
                count += 1
                table[slot], found[count] = count, last
            voxel = table[slot]
        owners[i] = voxel - 1
    return found[1 : count + 1], owners


@kernel
def _order(keys: Ints) -> Ints:
    """Do as `argsort`. Each axis spans few cells, so three counting sorts are faster."""
    order, before = np.arange(len(keys), dtype=np.uint32), np.empty(len(keys), np.uint32)
    for shift in range(0, 3 * _BITS if len(keys) else 0, _BITS):
        cells = (keys >> shift & (1 << _BITS) - 1).astype(np.uint32)
        cells -= cells.min()
        ends = np.cumsum(np.bincount(cells))
        order, before = before, order
        for v in before[::-1]:
            ends[cells[v]] -= 1
            order[np.uint32(ends[cells[v]])] = v
    return order


@kernel
def _means(points: Floats, owners: Ints, order: Ints) -> Floats:
    """Return the voxels' means in `order`, and renumber `owners` to match."""
    places = np.empty(len(order), np.uint32)
    for place in range(len(order)):
        places[np.uint32(order[place])] = place
    sums, means = np.zeros((len(order), 4), np.int64), np.empty((len(order), 3), np.float32)
    for i in range(len(points)):
        owners[i] = v = places[np.uint32(owners[i])]
        for axis in range(3):
            sums[v, axis] += np.int64(points[i, axis] * np.float32(_STEPS_PER_M))
        sums[v, 3] += 1
    for v in range(len(order)):
        for axis in range(3):
            means[v, axis] = sums[v, axis] / (sums[v, 3] * _STEPS_PER_M)
    return means


@kernel
def _link(keys: Ints) -> Ints:
    """Walk the sorted keys once for each of the five rows of neighbours that lie ahead."""
    links = np.empty((13 * len(keys) + 1, 2), np.int32)
    padded = np.append(keys, np.full(4, np.iinfo(np.int64).max))
    count, row, slab = 0, 1 << _BITS, 1 << 2 * _BITS
    for step in (0, row, slab - row, slab, slab + row):
        first = 0
        for v in range(len(keys)):
            least, most = keys[v] + max(step - 1, 1), keys[v] + step + 1
            for _ in range(3):  # Most walks are this short, and a sum needs no guessed branch.
                first += padded[np.uint32(first)] < least
            while padded[np.uint32(first)] < least:
                first += 1
            for k in range(3):
                links[np.uint32(count), 0], links[np.uint32(count), 1] = v, first + k
                count += padded[np.uint32(first + k)] <= most
    return links[:count]


@kernel
def _normals(points: Floats, links: Ints) -> Floats:
    moments = np.zeros((len(points), 10), np.float32)
    for link in range(len(links)):
        a, b = np.uint32(links[link, 0]), np.uint32(links[link, 1])
        x, y = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1]
        z = points[b, 2] - points[a, 2]
        for end, s in ((a, np.float32(1)), (b, np.float32(-1))):
            terms = (x * x, y * y, z * z, x * y, x * z, y * z, s * s, s * x, s * y, s * z)
            for k in range(10):
                moments[end, k] += terms[k]
    normals = np.zeros((len(points), 3), np.float32)
    for v in range(len(points)):
        m = moments[v]
        if m[6] < _MIN_NEIGHBOURS:
            continue
        w = 1 / np.float64(m[6] + 1)
        xx, yy, zz = m[0] - m[7] * m[7] * w, m[1] - m[8] * m[8] * w, m[2] - m[9] * m[9] * w
        xy, xz, yz = m[3] - m[7] * m[8] * w, m[4] - m[7] * m[9] * w, m[5] - m[8] * m[9] * w
        # The covariance's adjugate stretches most along the direction of least spread.
        aa, bb, cc = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
        ab, ac, bc = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
        nx, ny, nz = (
            (aa, ab, ac) if aa >= max(bb, cc) else (ab, bb, bc) if bb >= cc else (ac, bc, cc)
        )
        for _ in range(2):
            nx, ny, nz = (
                aa * nx + ab * ny + ac * nz,
                ab * nx + bb * ny + bc * nz,
                ac * nx + bc * ny + cc * nz,
            )
        length = np.sqrt(nx * nx + ny * ny + nz * nz)
        if length > 0:
            away = nx * points[v, 0] + ny * points[v, 1] + nz * points[v, 2] > 0
            length = -length if away else length
            normals[v, 0], normals[v, 1], normals[v, 2] = nx / length, ny / length, nz / length
    return normals
