"""A small, even sample of a cloud, whose points know the shape of the surface around them.

A sample is [11, N] float32. Its rows are x, y, z and range; the covariance of the point's
neighbours over its trace, as xx, yy, zz, 2xy, 2xz and 2yz; and their number.
"""

import numpy as np

from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

SAMPLE = 1280
COMPANY = 10  # the row that counts the neighbours
_LOOKED_AT = 10_000  # points, of which each voxel offers one
#: Voxels double with range, so that near walls do not crowd out a far floor. This is the nearest's
#: width. Neighbours share a block of `_BLOCK` voxels a side, which spans two beams of sixteen.
_VOXEL_M, _BLOCK = 0.07, 3
_SLOTS = 1 << 13
_STEPS = 256  # a voxel: sums are in integers, so that they do not depend on the points' order
_NOISE_M = 0.04  # Neighbours that spread less than this show no surface.
_ACROSS_SHARE = 0.2  # of the variance: a wall has half of its own along the vertical


@kernel
def take_sample(points: Floats) -> Floats:
    """Keep one point from each of up to `SAMPLE` voxels, whatever the order of points [N, 3]."""
    rows, hashes = _thin(points)
    cells, voxels, blocks = _locate(points, rows)
    keys, chosen = np.full(SAMPLE, np.uint64(2**64 - 1)), np.full(SAMPLE, -1)
    for i, row in enumerate(rows):
        slot = (np.uint64(voxels[i]) & np.uint64(0xFFFF)) * np.uint64(SAMPLE) >> np.uint64(16)
        key = np.uint64(voxels[i]) << np.uint64(32) | np.uint64(hashes[row])
        chosen[slot] = i if key < keys[slot] else chosen[slot]
        keys[slot] = min(key, keys[slot])
    chosen = chosen[chosen >= 0]

    moments, owners = _moments(cells, blocks, chosen)
    sample = np.empty((COMPANY + 1, len(chosen)), np.float32)
    for i in range(len(chosen)):
        row, sums = rows[chosen[i]], moments[owners[i]]
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        square, count = x * x + y * y + z * z, sums[0]
        sample[0, i], sample[1, i], sample[2, i], sample[3, i] = x, y, z, np.sqrt(square)
        u, v, w = sums[1] / count, sums[2] / count, sums[3] / count
        uu, vv, ww = sums[4] - sums[1] * u, sums[5] - sums[2] * v, sums[6] - sums[3] * w
        noise = _NOISE_M * _STEPS / _VOXEL_M / _size(square)
        share = 1 / (uu + vv + ww + count * noise * noise)
        sample[4, i], sample[5, i], sample[6, i] = uu * share, vv * share, ww * share
        sample[7, i] = 2 * share * (sums[7] - sums[1] * v)
        sample[8, i] = 2 * share * (sums[8] - sums[1] * w)
        sample[9, i], sample[COMPANY, i] = 2 * share * (sums[9] - sums[2] * w), count
    return sample


@kernel
def is_crossed(sample: Floats, i: int, x: np.float32, y: np.float32, z: np.float32) -> np.bool_:
    """Tell whether the surface at point `i` cuts across planes whose normal is x, y, z."""
    along = x * x * sample[4, i] + y * y * sample[5, i] + z * z * sample[6, i]
    along += x * y * sample[7, i] + x * z * sample[8, i] + y * z * sample[9, i]
    return along > np.float32(_ACROSS_SHARE)


@kernel
def crosses(sample: Floats, plane: Floats) -> Mask:
    x, y, z = np.float32(plane[0]), np.float32(plane[1]), np.float32(plane[2])
    found = np.empty(sample.shape[1], np.bool_)
    for i in range(len(found)):
        found[i] = is_crossed(sample, i, x, y, z)
    return found


@kernel
def _thin(points: Floats) -> tuple[Ints, Ints]:
    """Return the rows of about `_LOOKED_AT` points, and every point's hash. They are not sorted."""
    bits = points.view(np.uint32).reshape(-1)
    limit = np.uint32(min(1.0, _LOOKED_AT / max(len(points), 1)) * (2.0**32 - 1))
    hashes = np.empty(len(points), np.uint32)
    for i in range(len(points)):
        hashes[i] = _mix(_mix(bits[3 * i], bits[3 * i + 1]), bits[3 * i + 2])
    rows, count = np.empty(len(points) + 1, np.uint32), np.uint32(0)
    for i in range(len(points)):
        rows[count] = i
        count = np.uint32(count + (hashes[i] <= limit))
    return rows[:count], hashes


@kernel
def _locate(points: Floats, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each point's steps [3, N] within its block, and hashes of its voxel and its block."""
    cells, sizes = np.empty((3, len(rows)), np.int32), np.empty(len(rows), np.uint32)
    x, y, z = np.empty((3, len(rows)), np.float32)
    for i, row in enumerate(rows):
        x[i], y[i], z[i] = points[row, 0], points[row, 1], points[row, 2]
    scales = np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        sizes[i] = _size(x[i] * x[i] + y[i] * y[i] + z[i] * z[i])
        scales[i] = np.float32(1 / _VOXEL_M / _BLOCK) / np.float32(np.int32(sizes[i]))
    voxels, blocks = sizes.copy(), sizes
    for axis, values in enumerate((x, y, z)):
        steps = cells[axis]
        for i in range(len(rows)):
            place = values[i] * scales[i] + np.float32(1024.5)
            voxels[i] = _mix(voxels[i], np.uint32(np.int32(place * np.float32(_BLOCK))))
            blocks[i] = _mix(blocks[i], np.uint32(np.int32(place))) | np.uint32(1)
            steps[i] = np.int32((place - np.floor(place)) * np.float32(_STEPS * _BLOCK))
    return cells, voxels, blocks


@kernel
def _moments(cells: Ints, blocks: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """Sum the count, coordinates and products in the `chosen` points' blocks, and number those."""
    keys, numbers = np.zeros(_SLOTS, np.uint32), np.full(_SLOTS, len(chosen), np.int16)
    owners = np.empty(len(chosen), np.int16)
    for i in range(len(chosen)):
        slot = _find(keys, blocks[chosen[i]])
        keys[slot], numbers[slot] = blocks[chosen[i]], min(numbers[slot], i)
        owners[i] = numbers[slot]
    moments = np.zeros((len(chosen) + 1, 10), np.int64)  # The last row takes all other blocks.
    for i in range(len(blocks)):
        k, u, v, w = (
            np.uint32(numbers[_find(keys, blocks[i])]),
            cells[0, i],
            cells[1, i],
            cells[2, i],
        )
        for column, term in enumerate(
            (1, u + 0, v + 0, w + 0, u * u, v * v, w * w, u * v, u * w, v * w)
        ):
            moments[k, column] += term
    return moments, owners


@kernel
def _find(keys: Ints, key: np.uint32) -> np.uint32:
    slot = np.uint32(key >> 8 & _SLOTS - 1)
    while (keys[slot] != key) & (keys[slot] != 0):
        slot = np.uint32(slot + 1 & _SLOTS - 1)
    return slot


@kernel
def _size(square: np.float32) -> np.float32:
    """Return how many times the nearest's width a voxel has, given the square of its range."""
    size = np.float32(1)
    for limit in range(1, 6):
        size = np.float32(1 << limit) if square > np.float32(1 << 2 * limit) else size
    return size


@kernel
def _mix(a: np.uint32, b: np.uint32) -> np.uint32:
    mixed = np.uint32(np.uint32(np.uint32(a * np.uint32(0x9E3779B1)) ^ b) * np.uint32(0x85EBCA77))
    return np.uint32(mixed ^ np.uint32(mixed >> np.uint32(15)))
