"""Labelled data sets and the metrics that score results against them."""

__all__ = [
    "alignment",
    "conversion",
    "detection",
    "messages",
    "names",
    "report",
    "scoreboard",
    "subject",
]
