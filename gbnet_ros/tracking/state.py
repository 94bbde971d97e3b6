"""The tracks' state, as one structured array."""

import numpy as np
from numpy.typing import NDArray

Tracks = NDArray[np.void]


def empty_tracks(count: int, classes: int) -> Tracks:
    layout = [
        ("id", np.int64),
        ("box", float, 7),
        ("velocity", float, 2),
        ("variance", float, 3),  # of position, between the two, of velocity; alike for x and y
        ("class_probs", float, (classes,)),
        ("box_quality", float),
        ("class_weight", float),  # the evidence behind the last two
        ("shape_weight", float),  # and that behind the box's size and heading
        ("extent", float, 2),  # logarithms of the visible width and height
        ("amodal", bool),  # which kind of box `box` is
        ("hits", np.int64),
        ("misses", np.int64),  # frames since the last hit, this one included
        ("unseen_s", float),
    ]
    return np.zeros(count, np.dtype(layout, align=True))
