"""From a preprocessed frame to boxes and class probabilities."""

__all__ = [
    "candidates",
    "low_returns",
    "merging",
    "nms",
    "proposals",
    "registry",
    "split_proposals",
    "tabletop",
]
