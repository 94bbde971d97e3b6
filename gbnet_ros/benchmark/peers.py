"""The baselines: what a typical Python node runs before any network. Each is optional."""

import importlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from gbnet_ros.utils.arrays import Floats, Ints

#: Takes a cloud's finite points, prepares them untimed, and returns the work to time.
Peer = Callable[[Floats], Callable[[], Any]]


#: For each kind of scene: the voxel, the plane's thickness and DBSCAN's radius, in metres.
_SIZES_M = {
    "street": (0.15, 0.2, 0.5),
    "room": (0.02, 0.03, 0.05),
    "tabletop": (0.005, 0.01, 0.015),
}


def open3d_clusters(scene: str = "street") -> Peer:
    """A voxel grid, a plane fit of 100 draws, and DBSCAN."""
    voxel_m, thickness_m, radius_m = _SIZES_M[scene]
    open3d = importlib.import_module("open3d")

    def work(xyz: Floats) -> Any:
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz)).voxel_down_sample(
            voxel_m
        )
        _, plane = cloud.segment_plane(thickness_m, 3, 100)
        return cloud.select_by_index(plane, invert=True).cluster_dbscan(radius_m, 10)

    return lambda xyz: partial(work, xyz.astype(np.float64))


def patchwork_ground() -> Peer:
    """Patchwork++ with its defaults. The work returns the rows of the ground points."""
    library = importlib.import_module("pypatchworkpp")
    patchwork = library.patchworkpp(library.Parameters())

    def work(xyzi: Floats) -> Ints:
        patchwork.estimateGround(xyzi)
        return patchwork.getGroundIndices()

    # With no intensity to go by, no return counts as a reflection.
    return lambda xyz: partial(
        work, xyz if xyz.shape[1] == 4 else np.pad(xyz, ((0, 0), (0, 1)), constant_values=1)
    )


def installed(scene: str) -> dict[str, Peer]:
    peers = {}
    for name, make in (
        ("Open3D clusters", partial(open3d_clusters, scene)),
        ("Patchwork++ ground", patchwork_ground),
    ):
        with suppress(ImportError):
            peers[name] = make()
    return peers
