"""Furniture meshes from a folder in ModelNet10's layout, scaled to real sizes."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import open3d
from numpy.random import Generator

from gbnet_ros.errors import InputError
from gbnet_ros.utils.arrays import Floats, Ints

from .solids import Thing, mesh

#: Least and greatest depth, width, height, and height of the top, seat or mattress, in metres.
_SIZES = {
    "bed": ((1.9, 0.95, 0.5, 0.42), (2.35, 2.1, 1.55, 0.75)),
    "table": ((0.5, 0.55, 0.38, 0.38), (1.25, 2.4, 0.8, 0.8)),
    "sofa": ((0.78, 1.25, 0.68, 0.38), (1.1, 2.6, 1.0, 0.52)),
    "chair": ((0.45, 0.42, 0.7, 0.41), (0.72, 0.72, 1.12, 0.52)),
    "toilet": ((0.6, 0.37, 0.45, 0.38), (0.8, 0.52, 0.88, 0.48)),
    "desk": ((0.5, 0.9, 0.7, 0.7), (0.9, 1.9, 1.5, 0.8)),
    "dresser": ((0.4, 0.7, 0.75, 0.75), (0.6, 1.7, 1.5, 1.45)),
    "night_stand": ((0.36, 0.4, 0.5, 0.5), (0.58, 0.75, 0.78, 0.78)),
    "bathtub": ((0.68, 1.35, 0.38, 0.38), (0.95, 1.8, 0.62, 0.62)),
    "monitor": ((0.12, 0.4, 0.35, 0.35), (0.25, 0.7, 0.55, 0.55)),
}
# ModelNet10 has these face -y, and the others -x.
_FACING_Y = ("bed", "chair", "toilet")
_SIZED_BY_TOP = ("bed", "table", "desk", "chair", "sofa")
_MAX_TRIANGLES = 8000


class _Shape(NamedTuple):
    vertices: Floats  # in a unit box that stands on the origin, facing x
    triangles: Ints
    top: float  # the height of its largest level surface


class Meshes:
    """`CLASS/train/*.off` makes the training rooms, but for a tenth that validates."""

    def __init__(self, folder: Path, split: str) -> None:
        self._paths = {}
        for name in _SIZES:
            paths = sorted((folder / name).glob(f"{'test' if split == 'test' else 'train'}/*.off"))
            kept = [
                path
                for number, path in enumerate(paths)
                if split == "test" or (number % 10 == 0) == (split == "validation")
            ]
            if not kept:
                raise InputError(f"{folder / name} has no meshes for {split}: get ModelNet10 again")
            self._paths[name] = kept

    def draw(self, name: str, rng: Generator) -> Thing | None:
        """Return a piece of furniture, or None if the mesh that was drawn does not suit."""
        shape = _load(self._paths[name][rng.integers(len(self._paths[name]))], name)
        if shape is None:
            return None
        low, high = np.array(_SIZES[name])
        depth, width, height, top = np.asarray(rng.uniform(low, high))
        if name == "table":
            top = rng.uniform(0.7, 0.79) if rng.random() < 0.75 else rng.uniform(0.38, 0.6)
        if name in _SIZED_BY_TOP:
            height = top / max(shape.top, 0.01)
            if name in ("table", "desk") and height > 1.05 * high[2]:
                return None
            height = float(np.clip(height, low[2], high[2]))
        size = (depth, width, height)
        solid = mesh(shape.vertices * size, shape.triangles)
        return Thing(
            name, [solid], size, top_m=height * (shape.top if name in _SIZED_BY_TOP else 1)
        )


@cache
def _load(path: Path, name: str) -> _Shape | None:
    read = open3d.io.read_triangle_mesh(str(path))
    vertices, triangles = np.asarray(read.vertices), np.asarray(read.triangles)
    if not 0 < len(triangles) <= _MAX_TRIANGLES:
        return None
    x, y, z = vertices.T
    vertices = np.column_stack([-y, x, z] if name in _FACING_Y else [-x, -y, z])
    vertices = (vertices - vertices.min(0)) / np.ptp(vertices, axis=0).clip(1e-9) - (0.5, 0.5, 0)
    # The height that is seen most from above.
    scene = open3d.t.geometry.RaycastingScene(1)
    scene.add_triangles(vertices.astype(np.float32), triangles.astype(np.uint32))
    rays = np.tile(np.array([0, 0, 2, 0, 0, -1], np.float32), (144, 1))
    rays[:, :2] = np.mgrid[-0.45:0.45:12j, -0.45:0.45:12j].reshape(2, -1).T
    heights = 2 - scene.cast_rays(rays, 1)["t_hit"].numpy()
    seen = heights[np.isfinite(heights)]
    return _Shape(vertices, triangles, float(np.median(seen))) if len(seen) > 60 else None
