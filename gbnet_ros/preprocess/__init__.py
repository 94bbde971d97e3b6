"""From a cloud to a `PreprocessedFrame`: sensor pose, levelling, ground, noise and crop."""

__all__ = [
    "diagnosis",
    "environment",
    "frame",
    "ground",
    "levelling",
    "plane_features",
    "plane_ranker",
    "plane_sample",
    "planes",
    "precipitation",
    "preprocessor",
    "sensor_pose",
]
