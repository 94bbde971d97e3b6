"""The baselines: what a typical Python node runs before any network. Each is optional."""

import importlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from gbnet_ros.arrays import Floats, Ints

#: Takes a cloud's finite points, prepares them untimed, and returns the work to time.
Peer = Callable[[Floats], Callable[[], Any]]


def open3d_clusters() -> Peer:
    """A 0.15 m voxel grid, a plane fit of 100 draws, and DBSCAN at 0.5 m."""
    open3d = importlib.import_module("open3d")

    def work(xyz: Floats) -> Any:
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz)).voxel_down_sample(
            0.15
        )
        _, plane = cloud.segment_plane(0.2, 3, 100)
        return cloud.select_by_index(plane, invert=True).cluster_dbscan(0.5, 10)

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


def installed() -> dict[str, Peer]:
    peers = {}
    for name, make in (
        ("Open3D clusters", open3d_clusters),
        ("Patchwork++ ground", patchwork_ground),
    ):
        with suppress(ImportError):
            peers[name] = make()
    return peers
