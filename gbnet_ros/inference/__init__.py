"""Model bundles and the back ends that run them."""

__all__ = [
    "backend",
    "bundle",
    "check",
    "cluster_features",
    "crops",
    "cuda",
    "onnx_runtime",
    "scene_input",
    "segment_input",
    "segments",
    "voxel_grid",
]
