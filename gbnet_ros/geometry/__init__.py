"""Boxes, transforms, sampling and voxels: mathematics that knows no configuration."""

__all__ = [
    "box_fitting",
    "boxes",
    "clusters",
    "lenses",
    "level",
    "neighbours",
    "overlap",
    "polar",
    "sampling",
    "surfaces",
    "thinning",
    "transforms",
]
