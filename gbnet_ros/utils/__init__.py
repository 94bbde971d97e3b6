"""Helpers that know nothing of point clouds."""

__all__ = ["arrays", "memory", "resources", "settings", "timing"]
