"""Objects that touch, told apart by the concave crease where they meet."""

import heapq

import numpy as np

from gbnet_ros.geometry.surfaces import Surfaces, components
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

_SMOOTH = 0.2  # radians a voxel: a face bends less than this
_CREASE, _CREASE_OVER_RIDGE = 0.15, 0.6  # a crease bends inwards this much, and beats a ridge
_MAX_CREASED = 0.45  # two faces join if less than this share of their border is creased
_PRIOR_LINKS, _PRIOR_CREASED = 20, 0.6  # a short border says little, so it counts as creased
_MIN_FACE = 8  # voxels
_MAX_GROWTH = 32  # rings of voxels, wider than any rounded edge
_MIN_PART = 45  # voxels; a smaller scrap joins whatever it touches


def split_at_creases(surfaces: Surfaces, roughness: Floats) -> Ints:
    """Give the voxels an id [V] for each object.

    Smooth faces grow until they meet, and then join, the least creased border first. Judging
    whole borders keeps one noisy voxel from joining two objects. Where `roughness` [V] is above
    1, a crease must be that much sharper.
    """
    links = surfaces.links
    concave, convex = (b / roughness for b in _bends(surfaces.points, surfaces.normals, links))
    smooth = surfaces.solid & (concave < _CREASE) & (convex < _SMOOTH)
    faces = components(surfaces.links_among(smooth), smooth, _MIN_FACE)
    faces = _grow(faces, surfaces.points, surfaces.normals, links)
    rest = faces < 0
    strays = components(surfaces.links_among(rest), rest, 1)
    faces = np.where(rest, strays + faces.max(initial=0) + 1, faces)

    border = links.compress(np.not_equal(*faces.take(links).T), 0)
    creased = concave[border].mean(1) > np.maximum(
        _CREASE, _CREASE_OVER_RIDGE * convex[border].mean(1)
    )
    owners = _join(faces[border], creased, np.bincount(faces))
    return owners.astype(np.int32)[faces]


def _join(pairs: Ints, creased: Mask, sizes: Ints) -> Ints:
    """Return the face that each face belongs with. `pairs` [L, 2] are the links between faces."""
    keys, which = np.unique(np.sort(pairs, axis=1) @ (len(sizes), 1), return_inverse=True)
    borders: list[dict[int, tuple[float, float]]] = [{} for _ in sizes]
    for key, creases, length in zip(
        keys.tolist(),
        np.bincount(which, creased).tolist(),
        np.bincount(which).tolist(),
        strict=True,
    ):
        a, b = divmod(key, len(sizes))
        borders[a][b] = borders[b][a] = creases, length
    owners, size = np.arange(len(sizes)), sizes.tolist()

    def cost(a: int, b: int) -> float:
        creases, length = borders[a][b]
        share = (creases + _PRIOR_LINKS * _PRIOR_CREASED) / (length + _PRIOR_LINKS)
        return (
            min(share, _MAX_CREASED - 0.01 + share / 100)
            if min(size[a], size[b]) < _MIN_PART
            else share
        )

    queue = [(cost(a, b), a, b) for a, own in enumerate(borders) for b in own if a < b]
    heapq.heapify(queue)
    while queue and queue[0][0] < _MAX_CREASED:
        was, a, b = heapq.heappop(queue)
        if b not in borders[a] or cost(a, b) != was:
            continue
        owners[owners == b], size[a] = a, size[a] + size[b]
        for other, (creases, length) in borders[b].items():
            del borders[other][b]
            if other != a:
                known = borders[a].get(other, (0, 0))
                borders[a][other] = borders[other][a] = known[0] + creases, known[1] + length
        borders[b] = {}
        for other in borders[a]:
            heapq.heappush(queue, (cost(a, other), a, other))
    return owners


@kernel
def _bends(points: Floats, normals: Floats, links: Ints) -> tuple[Floats, Floats]:
    """Return how far the normals around each voxel turn inwards, and how far outwards."""
    sums = np.zeros((len(points), 3), np.float32)
    for link in range(len(links)):
        a, b = np.uint32(links[link, 0]), np.uint32(links[link, 1])
        turn = length = np.float32(0)
        for k in range(3):
            turn += (normals[b, k] - normals[a, k]) * (points[b, k] - points[a, k])
            length += (points[b, k] - points[a, k]) ** 2
        turn /= np.sqrt(length) + np.float32(1e-9)
        for end in (a, b):
            sums[end, int(turn > 0)] += turn * turn
            sums[end, 2] += 1
    counts = np.maximum(sums[:, 2], np.float32(1))
    return np.sqrt(sums[:, 0] / counts), np.sqrt(sums[:, 1] / counts)


@kernel
def _grow(faces: Ints, points: Floats, normals: Floats, links: Ints) -> Ints:
    """Give each free voxel the face of the neighbour in whose plane it lies best, ring by ring."""
    faces, source = faces.copy(), np.arange(len(faces))
    for _ in range(_MAX_GROWTH):
        best, taken = np.full(len(faces), np.inf, np.float32), np.full(len(faces), -1)
        waiting = np.zeros(len(links), np.bool_)
        for link in range(len(links)):
            a, b = links[link, 0], links[link, 1]
            a, b = (b, a) if faces[a] < 0 else (a, b)
            waiting[link] = faces[b] < 0
            if faces[a] >= 0 and faces[b] < 0:
                seed, off = source[a], np.float32(0)
                for k in range(3):
                    off += (points[b, k] - points[seed, k]) * normals[seed, k]
                if abs(off) < best[b]:
                    best[b], taken[b] = abs(off), seed
        reached = np.flatnonzero(taken >= 0)
        if not len(reached):
            break
        faces[reached], source[reached] = faces[taken[reached]], taken[reached]
        links = links[waiting]
    return faces
