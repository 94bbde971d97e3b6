"""Named 3D boxes from point clouds."""
