"""The objects on a table: split at concave creases, and merged across occlusions and rims."""

from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, QhullError

from gbnet_ros.detection.creases import split_at_creases
from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.geometry.surfaces import Surfaces, components
from gbnet_ros.utils.arrays import Floats, Ints, Mask

_MAX_HEIGHT_M, _MAX_WIDTH_M = 0.7, 0.8  # anything larger is a person or furniture
_REACH_M = 0.25  # An object may hide the table's edge, or overhang it,
_FOOT_MARGIN_M, _MIN_SHARE_OVER_TABLE = 0.04, 0.3  # but this share of it is over the table.
_MIN_AREA_M2, _MIN_TOP_M = 0.0007, 0.011  # about a bottle cap
_SHARP_RANGE_M, _ROUGHNESS_POWER = 0.95, 0.75  # Beyond this range, depth noise grows.
_MAX_MERGED = 100  # All pairs are compared, so only the largest parts are.

# The table's outline is the convex hull of its level patches.
_LEVEL_COSINE = 0.8
_MIN_PATCH_VOXELS, _MIN_PATCH_SHARE = 20, 0.03
_HULL_SAMPLE = 2000

# Two parts are one object if one is a vessel around the other,
_HOLLOW_CORRELATION, _MAX_RADIUS_M, _RADIUS_SLACK = 0.5, 0.2, 1.1
# or if they are one flat face whose middle is occluded.
_FACE_SAMPLE, _FACE_COSINE, _PARALLEL_COSINE = 32, 0.95, 0.97
_MAX_HIDDEN_M, _OCCLUDER_M, _PROBES = 0.3, 0.02, 12
_NOISE_M, _SAME_TOP_M = 0.012, 0.01


def find_objects(surfaces: Surfaces, plane: Mask, allowed: Mask, sensor: Floats) -> Ints:
    """Return an id [V] for each object's voxels, and -1 for others. All is levelled."""
    points = surfaces.points
    edges = _outline(surfaces, plane)
    rows = np.flatnonzero(allowed & ~plane & (points[:, 2] > 0) & (points[:, 2] < _MAX_HEIGHT_M))
    outside = np.full(len(points), np.inf, np.float32)
    outside[rows] = (edges[:, :2] @ points.take(rows, 0)[:, :2].T + edges[:, 2:]).max(0, initial=-1)
    ids, chosen = np.full(len(points), -1, np.int32), outside < _REACH_M
    if not chosen.any():
        return ids
    above = surfaces.only(chosen)
    rays = above.points - sensor
    roughness = (np.einsum("vk,vk->v", rays, rays) / _SHARP_RANGE_M**2).clip(1) ** _ROUGHNESS_POWER
    least = max(3, round(_MIN_AREA_M2 / surfaces.cell_m**2))
    parts = Clusters.group(above.points, outside[chosen], split_at_creases(above, roughness), least)
    if not len(parts):
        return ids

    firsts, normals = parts.starts[:-1], above.normals.take(parts.rows, 0)
    spans = np.maximum.reduceat(parts.points, firsts) - np.minimum.reduceat(parts.points, firsts)
    over = (
        np.add.reduceat(parts.heights < _FOOT_MARGIN_M, firsts)
        > _MIN_SHARE_OVER_TABLE * parts.counts
    )
    on_table = over & (np.hypot(spans[:, 0], spans[:, 1]) < _MAX_WIDTH_M)
    # The far end of a table ripples, and shows specks.
    rough = roughness[parts.rows[firsts]]
    on_table &= (parts.counts >= least * rough) & (
        np.maximum.reduceat(parts.points[:, 2], firsts) > _MIN_TOP_M * rough
    )
    largest = np.flatnonzero(on_table)[np.argsort(-parts.counts[on_table])[:_MAX_MERGED]]
    shapes = {
        int(p): _Part(parts.points[a:b], normals[a:b])
        for p in largest
        for a, b in [parts.starts[p : p + 2]]
    }
    sight = _LineOfSight(points, plane | chosen, sensor)
    pairs = [
        (a, b)
        for (a, one), (b, other) in combinations(shapes.items(), 2)
        if one.holds(other) or other.holds(one) or one.continues(other, sight)
    ]
    graph = coo_matrix((np.ones(len(pairs)), np.reshape(pairs, (-1, 2)).T), (len(parts),) * 2)
    objects = np.where(on_table, connected_components(graph, False)[1], -1)
    ids[np.flatnonzero(chosen)[parts.rows]] = parts.spread(objects)
    return ids


def _outline(surfaces: Surfaces, plane: Mask) -> Floats:
    """Return the table's sides, [E, 3]: inside, normal @ xy + offset <= 0. With no table, none."""
    flat = plane & (surfaces.normals[:, 2] > _LEVEL_COSINE)
    patches = components(surfaces.links_among(flat), flat, _MIN_PATCH_VOXELS)
    sizes = np.bincount(patches + 1)[1:]
    # Shadows cut the table into patches; where the plane meets a wall there are only slivers.
    rows = np.flatnonzero(
        np.append(sizes > _MIN_PATCH_SHARE * sizes.max(initial=0), False).take(patches)
    )
    try:
        hull = ConvexHull(surfaces.points[rows[:: len(rows) // _HULL_SAMPLE + 1], :2])
        return hull.equations.astype(np.float32)
    except (QhullError, ValueError):
        return np.zeros((0, 3), np.float32)


class _LineOfSight:
    def __init__(self, points: Floats, seen: Mask, sensor: Floats) -> None:
        self._points, self._seen, self._sensor = points, seen, sensor

    @cached_property
    def _rays(self) -> Floats:
        return self._points.compress(self._seen, 0) - self._sensor.astype(np.float32)

    def is_blocked(self, places: Floats) -> bool:
        """Tell whether the sensor sees past none of the places, and something in front of some."""
        rays = (places - self._sensor).astype(np.float32)
        ranges = np.sqrt(np.einsum("nk,nk->n", self._rays, self._rays))
        seen = ranges[((rays @ self._rays.T) / ranges).argmax(1)] - np.linalg.norm(rays, axis=1)
        return bool(seen.max() < _NOISE_M and seen.min() < -_OCCLUDER_M)


class _Part:
    def __init__(self, points: Floats, normals: Floats) -> None:
        self.centre, self.top = points.mean(0), float(points[:, 2].max())
        few = normals[:: len(normals) // _FACE_SAMPLE + 1]
        face = normals @ few[(normals @ few.T > _FACE_COSINE).sum(0).argmax()] > _FACE_COSINE
        self.face = points[face].mean(0) if face.any() else self.centre
        self.normal = normals[face].sum(0) / max(np.linalg.norm(normals[face].sum(0)), 1e-6)
        # On the inside of a cup or a bowl, the normals meet at the axis.
        offsets, turns = points[:, :2] - self.centre[:2], normals[:, :2] - normals[:, :2].mean(0)
        inwards = -float((offsets * turns).sum())
        hollow = inwards > _HOLLOW_CORRELATION * np.linalg.norm(offsets) * np.linalg.norm(turns) > 0
        reach = inwards / float((turns * turns).sum()) if hollow else 0.0
        self.axis = self.centre[:2] + reach * normals[:, :2].mean(0)
        hollow &= reach < _MAX_RADIUS_M
        self.radius = float(np.linalg.norm(points[:, :2] - self.axis, axis=1).max()) * hollow

    def holds(self, other: "_Part") -> bool:
        """Tell whether this is the inside of a vessel, and the other its wall or bottom."""
        return (
            other.top - self.top < _NOISE_M
            and np.hypot(*other.centre[:2] - self.axis) < _RADIUS_SLACK * self.radius
        )

    def continues(self, other: "_Part", sight: _LineOfSight) -> bool:
        """Tell whether the two are one flat face, with something in front of its middle."""
        if abs(self.top - other.top) > _SAME_TOP_M or self.normal @ other.normal < _PARALLEL_COSINE:
            return False
        apart = other.face - self.face
        flush = abs(apart @ (self.normal + other.normal)) < _NOISE_M
        return bool(flush and apart @ apart < _MAX_HIDDEN_M**2) and sight.is_blocked(
            np.linspace(self.face, other.face, _PROBES)
        )
