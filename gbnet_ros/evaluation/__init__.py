"""Labelled data sets and the metrics that score results against them."""

__all__ = [
    "alignment",
    "conversion",
    "detection",
    "inputs",
    "messages",
    "motion",
    "names",
    "report",
    "scoreboard",
]
