"""Model bundles and the back ends that run them."""

__all__ = ["backend", "bundle", "check", "cluster_features", "cuda", "onnx_runtime", "scene_input"]
