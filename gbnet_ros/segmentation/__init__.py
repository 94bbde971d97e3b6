"""Point semantics, parts, and the assignment of points to objects."""

__all__ = ["assignment", "feet", "parts", "point_labels", "remainders", "semantics"]
