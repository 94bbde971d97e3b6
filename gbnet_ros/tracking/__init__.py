"""Ids, velocities and steady boxes, from cloud to cloud."""

__all__ = ["stage"]
